"""Converting a sensor product to a GeoTIFF with band metadata."""

from pathlib import Path

import numpy as np

from ..core.atomic_outputs import AtomicOutputs
from ..core.errors import UserError
from ..core.feedback import SILENT, Feedback
from ..geo.sensors.archives import extract_archive
from ..geo.sensors.cloud_mask import read_cloud_mask, write_clear_sky_mask
from ..geo.sensors.detection import open_product
from ..geo.sensors.geotiff import write_geotiff
from .output_kinds import CLOUD_MASK_OUTPUT, IMPORTED_IMAGE_OUTPUT


def import_product(
    product_path: str,
    output_path: str,
    mask_path: str | None = None,
    *,
    feedback: Feedback = SILENT,
) -> None:
    """Write a sensor product as a GeoTIFF, and optionally its cloud flags as a mask.

    Args:
        product_path: The product's image, metadata file or archive.
        output_path: The GeoTIFF to write.
        mask_path: A second GeoTIFF to write, which is 1 for clear sky and 0 for cloud.
        feedback: Receives the progress and a summary.

    Raises:
        UserError: The product is unknown, unsupported or damaged, it has no cloud flags although
            `mask_path` is given, or an output cannot be written.
    """
    _check_geotiff_extension("output", output_path)
    if mask_path:
        _check_geotiff_extension("output_mask", mask_path)

    with AtomicOutputs([product_path]) as outputs:
        staged_path = outputs.stage_output(output_path, IMPORTED_IMAGE_OUTPUT)
        staged_mask_path = outputs.stage_output(mask_path, CLOUD_MASK_OUTPUT) if mask_path else None
        extraction_directory = Path(staged_path).parent.parent
        extraction_feedback = feedback.create_stage(0, 0.05, "Extracting")
        with extract_archive(product_path, extraction_directory, extraction_feedback) as paths:
            product_name, product = open_product(product_path, paths)
            cloud_mask = read_cloud_mask(product)
            if product.warning:
                feedback.warn(product.warning)
            if mask_path and cloud_mask is None:
                raise UserError(
                    f"This {product_name} product has no cloud mask. If it has quality files, put "
                    "them in its directory. Otherwise import it without a mask.",
                    options={"output_mask": mask_path},
                )
            import_feedback = feedback.create_stage(0.05, 1, f"Importing {product_name}")
            bands = write_geotiff(product, staged_path, output_path, import_feedback)
            if staged_mask_path and cloud_mask is not None:
                write_clear_sky_mask(cloud_mask, product, staged_mask_path)
            grid = product.grid
            del product  # Close the extracted files, because Windows cannot remove open files.
        import_feedback.report_progress(1)

    wavelengths = np.asarray(bands.wavelengths)
    feedback.info(
        f"Imported {product_name}: {grid.width} x {grid.height} pixels, "
        f"{wavelengths.size} bands from {wavelengths[0]:.0f} to {wavelengths[-1]:.0f} nm, "
        f"{np.count_nonzero(~bands.good_mask)} of them marked bad."
    )
    if cloud_mask is not None and cloud_mask.any():
        summary = f"The product flags {cloud_mask.mean():.1%} of the image as cloud or shadow."
        if mask_path:
            feedback.info(f"{summary} Use the cloud mask as the mask to exclude those pixels.")
        else:
            feedback.warn(f"{summary} Import its cloud mask too, to exclude those pixels.")


def _check_geotiff_extension(option_name: str, path: str) -> None:
    if not path.lower().endswith((".tif", ".tiff")):
        raise UserError(
            "This output is a GeoTIFF. Use the extension .tif.", options={option_name: path}
        )
