"""Combining band files, dates and auxiliary rasters, such as an elevation, into one VRT."""

import os
from collections.abc import Iterable, Sequence

from ..core.atomic_outputs import AtomicOutputs
from ..core.errors import UserError
from ..core.feedback import SILENT, Feedback, Message
from ..core.limits import MAX_AUXILIARY_BANDS, MAX_BANDS
from ..core.sources import RasterSource
from ..geo.stacking.band import StackBand
from ..geo.stacking.common_grid import StackInput, compute_common_grid
from ..geo.stacking.inputs import collect_stack_bands
from ..geo.stacking.vrt import write_stack
from ..options import StackOptions
from .output_kinds import STACK_OUTPUT

_MIN_COVERAGE_WITHOUT_WARNING = 0.9  # fraction of the first spectral input


def build_stack(
    rasters: Sequence[RasterSource],
    output_path: str,
    options: StackOptions = StackOptions(),
    *,
    feedback: Feedback = SILENT,
) -> None:
    """Write a VRT of the area that all the inputs cover. No pixels are copied.

    Args:
        rasters: Rasters, and the directories, archives or metadata files of satellite products.
        output_path: The VRT to write.
        options: The sensor and the resolution.
        feedback: Receives the progress and a summary.

    Raises:
        UserError: The inputs cannot be read or aligned, or the output cannot be written.
    """
    if not output_path.lower().endswith(".vrt"):
        raise UserError(
            "A stack is a virtual raster. Use the extension .vrt.", options={"output": output_path}
        )
    messages: list[Message] = []
    sensor = "" if options.sensor == "auto" else options.sensor
    bands = collect_stack_bands(rasters, sensor, messages)
    if not 0 < len(bands) <= MAX_BANDS:
        raise UserError(
            f"The inputs have {len(bands)} bands. Select inputs with 1 to {MAX_BANDS} in total."
        )
    feedback.report_progress(0.5)

    inputs = {raster: StackInput.from_raster(raster) for raster in _list_rasters(bands)}
    spectral_bands = [band for band in bands if not band.is_auxiliary] or bands
    spectral_inputs = [inputs[raster] for raster in _list_rasters(spectral_bands)]
    grid = compute_common_grid(list(inputs.values()), spectral_inputs, options.resolution)
    input_paths = [path for stack_input in inputs.values() for path in stack_input.files]
    with AtomicOutputs(input_paths) as outputs:
        staged_path = outputs.stage_output(output_path, STACK_OUTPUT)
        final_path = os.path.abspath(os.path.expanduser(output_path))
        write_stack(bands, inputs, grid, staged_path, final_path)
        feedback.report_progress(1)

    uncropped_grid = compute_common_grid(spectral_inputs[:1], spectral_inputs, options.resolution)
    coverage = grid.window.area / uncropped_grid.window.area
    if coverage < _MIN_COVERAGE_WITHOUT_WARNING:
        messages.append(
            Message.warning(
                f"The inputs overlap on only {coverage:.0%} of {spectral_inputs[0].name}, and the "
                "stack is cropped to that area."
            )
        )
    auxiliary_names = [band.name for band in bands if band.is_auxiliary]
    if len(auxiliary_names) > MAX_AUXILIARY_BANDS:
        messages.append(
            Message.warning(
                f"With more than {MAX_AUXILIARY_BANDS} auxiliary layers, training gives all bands "
                "the same weight."
            )
        )
    feedback.log_messages(dict.fromkeys(messages))  # Several scenes may give the same message.

    wavelength_count = sum(band.wavelength is not None for band in spectral_bands)
    summary = (
        f"Stacked {len(bands)} bands on {grid.width} x {grid.height} pixels, of which "
        f"{wavelength_count} are spectral bands with wavelengths."
    )
    if auxiliary_names:
        summary += f" Auxiliary layers: {', '.join(auxiliary_names)}."
    feedback.info(summary)


def _list_rasters(bands: Iterable[StackBand]) -> list[RasterSource]:
    """Return the distinct rasters of the bands, in order of first use."""
    return list(dict.fromkeys(band.raster for band in bands))
