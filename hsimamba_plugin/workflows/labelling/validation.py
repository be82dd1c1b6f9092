"""The points of a validation sample, while the user assigns a reference class to each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.errors import UserError
from ...core.feedback import Feedback
from ...core.sources import Category, RasterSource, VectorLabels
from ...geo.grid.georeference import get_pixel_corners
from ...geo.io.gdal_context import translate_gdal_errors
from ...geo.labels.geometry import GeometryParts
from ...geo.maps.reader import ClassMap
from ...legend.classes import normalize_text
from ...modelcard import ClassInfo

# Reference labels that are not classes of the map. Both are stored in users' sample files.
UNKNOWN_LABEL = "NA"  # `assess` treats the point as unlabelled
NO_MATCH_LABEL = "None of these"


@dataclass
class SamplePoint:
    """One point of a validation sample.

    Attributes:
        feature_id: The point's feature in the sample layer.
        pixel_corners: The (x, y) corners of the map pixel that contains it, in the map's CRS.
        label: The reference label, which is empty until the user assigns one.
    """

    feature_id: int
    pixel_corners: list[list[float]]
    label: str


@dataclass(frozen=True)
class ValidationSample:
    """The points to label, and the classes to choose from.

    Attributes:
        points: The points that lie on the map, in the sample's random order.
        classes: The map's classes, one for each distinct name.
    """

    points: list[SamplePoint]
    classes: list[ClassInfo]

    def find_next_unlabelled(self, after_index: int = -1) -> int | None:
        """Return the index of the first unlabelled point after `after_index`, wrapping around.

        The result is None if every point has a label.
        """
        indices = [*range(after_index + 1, len(self.points)), *range(after_index + 1)]
        return next((index for index in indices if not self.points[index].label), None)


@translate_gdal_errors("Cannot locate the sample on the map")
def locate_sample(
    classmap: RasterSource, categories: Sequence[Category], sample: VectorLabels, feedback: Feedback
) -> ValidationSample:
    """Find the map pixel of each sample point, and drop the points outside the map.

    Args:
        classmap: The map to validate.
        categories: Class names and colours from the style of the map's layer.
        sample: The points, whose values are the reference labels assigned so far.
        feedback: Can cancel the job.

    Raises:
        UserError: If no point lies on the map.
    """
    map_reader = ClassMap(classmap, categories)
    grid = map_reader.grid
    parts = GeometryParts(sample.features, feedback)
    points = []
    if len(parts.geometry_types):
        pixels = np.floor(parts.to_pixel_coordinates(grid, sample.crs)[parts.vertex_offsets])
        for feature_index, (col, row) in zip(parts.feature_indices, pixels, strict=True):
            if 0 <= col < grid.width and 0 <= row < grid.height:
                feature = sample.features[feature_index]
                corners = get_pixel_corners(grid, row, col)
                points.append(SamplePoint(feature.id, corners, normalize_text(feature.value)))
    if not points:
        raise UserError(f"No point of the sample lies on {map_reader.name}. Draw a new sample.")
    classes_by_name = {info.name: info for info in map_reader.classes}
    return ValidationSample(points, list(classes_by_name.values()))
