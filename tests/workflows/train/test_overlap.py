import numpy as np

from hsimamba_plugin.accuracy.distances import PixelCoordinates
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.workflows.train.overlap import ImageAlignment
from support import factories


def open_flight_line(directory, left):
    path = factories.write_raster(
        directory / f"line{left}.tif",
        np.ones((96, 96), np.uint8),
        transform=(left, 10, 0, 0, 0, -10),
    )
    return Cube(RasterSource(path))


def test_alignment_joins_images_that_overlap_through_third_image(tmp_path):
    cubes = [open_flight_line(tmp_path, left) for left in (0, 1500, 9000, 750)]
    alignment = ImageAlignment.from_cubes(cubes, share_labels=False)
    coordinates = PixelCoordinates(np.array([1, 3, 2]), np.array([5, 5, 5]), np.array([0, 75, 0]))
    aligned = alignment.align(coordinates)
    assert aligned.image_indices.tolist() == [0, 0, 2]
    assert aligned.cols.tolist() == [150, 150, 0]
