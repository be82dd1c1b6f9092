"""Drawing a random sample of a class map, stratified by class, for an analyst to label."""

from collections.abc import Sequence

import numpy as np

from ...accuracy.report.export import UNCLASSIFIED_NAME
from ...accuracy.stratified import allocate_points, compute_sample_size
from ...core.errors import UserError
from ...core.feedback import SILENT, Feedback
from ...core.sources import SAMPLE_FIELDS, Category, RasterSource
from ...geo.grid.areas import PixelAreas
from ...geo.grid.georeference import get_pixel_centres
from ...geo.grid.reservoir import StratifiedReservoir
from ...geo.maps.reader import ClassMap, split_into_strips
from ...geo.maps.vector_output import PointLayer

LABEL_FIELD = "reference"
DEFAULT_COUNT = 500  # estimates overall accuracy to within about 4 percentage points
DEFAULT_COUNT_PER_STRATUM = 40
MAX_COUNT = 1_000_000


def sample_points(
    classmap: RasterSource,
    count: int | None = None,
    *,
    margin: float | None = None,
    categories: Sequence[Category] = (),
    seed: int = 0,
    feedback: Feedback = SILENT,
) -> PointLayer:
    """Draw a stratified random sample of a map's pixels.

    Args:
        classmap: The class raster. Each code, including "unclassified", is a stratum.
        count: The number of points. If None, it follows from `margin`, or else it is 500 or 40 for
            each stratum, whichever is larger.
        margin: The required half-width of the confidence interval of overall accuracy, as a
            fraction.
        categories: The style of the map's layer in QGIS.
        seed: The seed of the random draws.
        feedback: Receives the log and the progress.

    Returns:
        Pixel centres in random order. The field `LABEL_FIELD` is blank, and `SAMPLE_FIELDS` hold
        the code, the pixel count and the point count of each point's stratum.

    Raises:
        UserError: If the map contains only nodata, or if `count` is out of range.
    """
    class_map = ClassMap(classmap, categories)
    class_map.check_not_empty(feedback.create_stage(0, 0.4, "Counting the classes"))
    pixel_counts = class_map.compute_histogram().pixel_counts
    codes = np.array(list(pixel_counts))
    stratum_sizes = np.array(list(pixel_counts.values()))

    point_count = _choose_point_count(count, margin, stratum_sizes, class_map.name)
    if point_count > stratum_sizes.sum():
        feedback.warn(
            f"The map has only {stratum_sizes.sum():,} pixels, so each of them gets a point."
        )
    quotas = allocate_points(stratum_sizes, point_count)
    for info, quota in zip(class_map.describe_codes(pixel_counts), quotas, strict=True):
        name = UNCLASSIFIED_NAME if info.code == class_map.unclassified_code else info.name
        feedback.info(f"{name}: {quota:,} of {pixel_counts[info.code]:,} pixels")

    rng = np.random.default_rng(seed)
    stage = feedback.create_stage(0.4, 1, "Drawing the sample")
    sample = _sample_pixels(class_map, codes, quotas, rng, stage)
    # After shuffling, the first points are a random sample too, if labelling stops early.
    stratum_indices, rows, cols = sample[:, rng.permutation(sample.shape[1])]
    x, y = get_pixel_centres(class_map.grid, rows, cols)
    fields: dict[str, list] = {LABEL_FIELD: [""] * len(x)}
    for name, values in zip(SAMPLE_FIELDS, (codes, stratum_sizes, quotas), strict=True):
        fields[name] = values[stratum_indices].tolist()
    feedback.info(f"Enter each point's true class, as a name or a code, in '{LABEL_FIELD}'.")
    return PointLayer(class_map.grid.crs, x.tolist(), y.tolist(), fields)


def _choose_point_count(
    count: int | None, margin: float | None, stratum_sizes: np.ndarray, map_name: str
) -> int:
    """Return the requested or default number of points, after checking its range."""
    stratum_count = len(stratum_sizes)
    options = {} if count is None else {"count": count}
    if count is None and margin:
        count = compute_sample_size(stratum_sizes, margin)
    elif count is None:
        count = max(DEFAULT_COUNT, DEFAULT_COUNT_PER_STRATUM * stratum_count)
    if count < stratum_count:
        raise UserError(
            f"{map_name} has {stratum_count} classes and each needs a point, so {count} is too "
            f"few. Request at least {stratum_count} points.",
            options=options,
        )
    if min(count, int(stratum_sizes.sum())) > MAX_COUNT:
        raise UserError(
            f"A sample has at most {MAX_COUNT:,} points, and {count:,} were requested. Request "
            "fewer.",
            options=options,
        )
    return count


def _sample_pixels(
    class_map: ClassMap,
    codes: np.ndarray,
    quotas: np.ndarray,
    rng: np.random.Generator,
    feedback: Feedback,
) -> np.ndarray:
    """Return the stratum index, row and column of each sampled pixel, shape (3, point)."""
    pixel_areas = PixelAreas.from_grid(class_map.grid)
    reservoir = StratifiedReservoir(3, dict(enumerate(quotas.tolist())))
    for window in split_into_strips(class_map.grid.window):
        feedback.report_progress(window.row / class_map.grid.height)
        window_codes, valid_mask = class_map.read(window)
        rows, cols = np.nonzero(valid_mask)
        sort_keys = rng.random(len(rows))  # the reservoir keeps the lowest of each stratum
        if pixel_areas:
            # The inclusion probability is proportional to the pixel's area, so that on a
            # geographic grid all points of a stratum still represent equal areas.
            sort_keys /= pixel_areas.compute_window_areas(window)[valid_mask]
        stratum_indices = np.searchsorted(codes, window_codes[valid_mask])
        reservoir.add_pixels(np.stack([stratum_indices, rows + window.row, cols]), sort_keys)
    return reservoir.get_sample()
