"""Locating vector and raster labels on image grids."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.feedback import Level
from hsimamba_plugin.core.sources import RasterLabels, RasterSource
from hsimamba_plugin.geo.grid.grid import Grid
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.labels.locate import locate_labels
from hsimamba_plugin.geo.labels.readers.vector import read_vector_labels
from hsimamba_plugin.geo.labels.sampler import SamplingConfig
from support.factories import (
    TRANSFORM,
    format_coordinates,
    get_crs_wkt,
    make_box_wkt,
    make_grid,
    make_point_wkt,
    make_vector_labels,
    write_raster,
)

SOUTH_TRANSFORM = (500000, 10, 0, 15800000, 0, -10)  # the default grid's pixels, in EPSG:32733
RASTER_LABELS = np.array([[0, 1], [2, 255]], np.uint8)
# Row, column, height, width and class code of boxes around the corner of four tiles.
BOXES = st.tuples(*[st.integers(500, 525)] * 2, *[st.integers(1, 12)] * 2, st.integers(1, 3))


def locate_features(features, grid=None, **sampling):
    labels = make_vector_labels(features)
    return locate_labels(labels, [grid or make_grid()], SamplingConfig(**sampling))


def locate_values(*values):
    """Locate one point for each class value, in consecutive columns."""
    return locate_features([(make_point_wkt(0, col), value) for col, value in enumerate(values)])


def locate_raster(directory, values, grid=None, **options):
    source = RasterSource(write_raster(directory / "labels.tif", values, **options))
    return locate_labels(RasterLabels(source), [grid or make_grid()])


def get_pixel_codes(pixels):
    """Return the class code at each (row, column)."""
    return {
        (row, col): pixels.classes[index].code
        for row, col, index in zip(
            pixels.rows.tolist(), pixels.cols.tolist(), pixels.class_indices, strict=True
        )
    }


def has_message(pixels, text):
    return any(text in message.text for message in pixels.messages)


def make_multipolygon_wkt(*polygons):
    return f"MULTIPOLYGON ({', '.join(wkt.removeprefix('POLYGON ') for wkt in polygons)})"


def format_vertices(*positions):
    """Return a WKT vertex list for fractional (row, column) positions."""
    return f"({', '.join(format_coordinates(row, col) for row, col in positions)})"


def test_locate_labels_reprojects_polygons():
    labels = make_vector_labels([(make_box_wkt(1, 2, 1, 2, SOUTH_TRANSFORM), 1)], 32733)
    assert get_pixel_codes(locate_labels(labels, [make_grid()])) == {(1, 2): 1, (1, 3): 1}


def test_locate_labels_skips_points_that_cannot_be_reprojected():
    labels = make_vector_labels([("POINT (15.0005 52.35)", 1), ("POINT (15 95)", 1)], 4326)
    pixels = locate_labels(labels, [make_grid()])
    assert get_pixel_codes(pixels) == {(3, 3): 1}
    assert has_message(pixels, "(id 2) outside")


def test_locate_labels_accepts_renamed_crs():
    grid = replace(make_grid(), crs=get_crs_wkt().replace("WGS 84 / UTM zone 33N", "custom"))
    assert get_pixel_codes(locate_features([(make_point_wkt(1, 2), 1)], grid)) == {(1, 2): 1}


@pytest.mark.parametrize("y_direction", [1, -1])
def test_locate_labels_uses_pixel_coordinates_without_crs(y_direction):
    labels = make_vector_labels([(make_point_wkt(1, 2, (0, 1, 0, 0, 0, y_direction)), 1)], None)
    pixels = locate_labels(labels, [Grid(9, 9, None, "")])
    assert get_pixel_codes(pixels) == {(1, 2): 1}
    assert has_message(pixels, "coordinates were not reprojected")


@pytest.mark.parametrize(
    "transform", [(500000, 8, 6, 5800000, 6, -8), (500000, 10, 0, 5800000, 0, 10)]
)
def test_locate_labels_supports_rotated_and_south_up_grids(transform):
    features = [(make_box_wkt(3, 4, 2, 1, transform), 1)]
    pixels = locate_features(features, make_grid(transform=transform))
    assert get_pixel_codes(pixels) == {(3, 4): 1, (4, 4): 1}


def test_locate_labels_supports_ground_control_points():
    gcps = tuple(
        (col, row, *map(float, format_coordinates(row, col).split()), 0)
        for row in (0, 20)
        for col in (0, 20)
    )
    grid = Grid(20, 20, None, get_crs_wkt(), gcps)
    assert get_pixel_codes(locate_features([(make_box_wkt(3, 4, 1, 1), 1)], grid)) == {(3, 4): 1}


def test_locate_labels_merges_and_numbers_text_classes():
    pixels = locate_values("森林", "TREE", "tree ", "Tree", "Forêt", "Fore\u0302t", None, " ")
    actual = [(info.code, info.name) for info in pixels.classes]
    assert actual == [(1, "Forêt"), (2, "Tree"), (3, "森林")]
    assert list(get_pixel_codes(pixels).values()) == [3, 2, 2, 2, 1, 1]
    assert pixels.has_class_names
    assert has_message(pixels, "merged into one class, Tree")
    assert has_message(pixels, "(id 7, 8) with a NULL")


def test_locate_labels_keeps_integer_codes():
    pixels = locate_values(3, 3.0, "3", 0, -5, 311, float("nan"))
    assert list(get_pixel_codes(pixels).values()) == [3, 3, 3, 0, -5, 311]
    assert not pixels.has_class_names
    assert has_message(pixels, "merged")


def test_locate_labels_warns_of_text_and_missing_values_among_codes():
    pixels = locate_values(2, "10", "NA", "?", "#N/A")
    assert list(get_pixel_codes(pixels).values()) == [2, 10, 11]
    assert [message.level for message in pixels.messages].count(Level.WARNING) == 2


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([], "no features"),
        ([(make_point_wkt(0, 0), None)], "is empty"),
        ([(None, 1), ("POLYGON EMPTY", 1), ("POINT EMPTY", 1)], "has a geometry"),
        ([(make_box_wkt(50, 50, 2, 2), 1)], "outside the image"),
        ([(make_box_wkt(1, 1, 2, 2), 1), (make_box_wkt(1, 1, 2, 2), 2)], "overlap"),
    ],
)
def test_locate_labels_rejects_labels_without_pixels(features, message):
    with pytest.raises(UserError, match=message):
        locate_features(features)


def test_locate_labels_repairs_and_simplifies_geometries():
    bowtie = f"POLYGON ({format_vertices((0, 0), (4, 8), (0, 8), (4, 0), (0, 0))})"
    circle = f"CURVEPOLYGON (CIRCULARSTRING {format_vertices((10, 8), (10, 12), (10, 8))})"
    with_z_and_m = (
        make_box_wkt(15, 0, 2, 2)
        .replace(",", " 5 6,")
        .replace("))", " 5 6))")
        .replace("POLYGON", "POLYGON ZM")
    )
    exterior = format_vertices((15, 5), (15, 8), (18, 8), (18, 5), (15, 5))
    hole = format_vertices((16, 6), (16, 7), (17, 7), (17, 6), (16, 6))
    unclosed = f"POLYGON ({format_vertices((0, 15), (0, 17), (1, 17), (1, 15))})"
    geometries = [bowtie, circle, with_z_and_m, f"POLYGON ({exterior}, {hole})", unclosed]

    pixels = locate_features([(wkt, code) for code, wkt in enumerate(geometries)])
    assert np.bincount(pixels.class_indices).tolist() == [16, 12, 4, 8, 2]
    for text in ("(id 1, 5) with an invalid", "curves", "Z or M"):
        assert has_message(pixels, text)


def test_locate_labels_handles_points_lines_and_subpixel_polygons():
    pixels = locate_features(
        [
            (f"MULTIPOINT {format_vertices((0.1, 0.9), (19.9, 19.9))}", 1),
            (f"LINESTRING {format_vertices((2.1, 0.9), (2.1, 2.1))}", 2),
            (make_box_wkt(5.1, 5.1, 0.2, 0.2), 3),
            (make_box_wkt(8, 8, 1, 1), 1),
            (make_box_wkt(8.1, 8.1, 0.2, 0.2), 3),  # its pixel is already labelled
            (
                make_multipolygon_wkt(
                    make_box_wkt(10, 10, 1, 1), make_box_wkt(12.1, 12.1, 0.2, 0.2)
                ),
                4,
            ),
        ]
    )
    line = {(2, col): 2 for col in range(3)}
    expected = {(0, 0): 1, (19, 19): 1, **line, (5, 5): 3, (8, 8): 1, (10, 10): 4}
    assert get_pixel_codes(pixels) == expected


@pytest.mark.slow
@settings(max_examples=40)
@given(st.lists(BOXES, max_size=8))
def test_locate_labels_omits_overlaps_regardless_of_order_and_grouping(boxes):
    boxes = [*boxes, (0, 0, 1, 1, 1)]
    grid = make_grid(520, 520)
    class_masks = np.zeros((4, grid.height, grid.width), bool)
    features = []
    for row, col, height, width, code in boxes:
        class_masks[code, row : row + height, col : col + width] = True
        features.append((make_box_wkt(row, col, height, width), code))
    class_counts = class_masks.sum(axis=0)
    expected = {
        (row, col): class_masks[:, row, col].argmax() for row, col in np.argwhere(class_counts == 1)
    }
    overlap_count = (class_counts > 1).sum()

    pixels = locate_features(features, grid)
    assert get_pixel_codes(pixels) == expected
    assert has_message(pixels, f"{overlap_count} pixel") == bool(overlap_count)

    code_to_polygons = {}
    for wkt, code in reversed(features):
        code_to_polygons.setdefault(code, []).append(wkt)
    grouped = locate_features(
        [(make_multipolygon_wkt(*wkts), code) for code, wkts in code_to_polygons.items()], grid
    )
    assert get_pixel_codes(grouped) == expected
    np.testing.assert_array_equal(grouped.region_ids, pixels.region_ids)


def test_locate_labels_gives_part_one_region_across_grids():
    east_grid = make_grid(transform=(500200, *SOUTH_TRANSFORM[1:]), epsg=32733)
    wkt = make_multipolygon_wkt(make_box_wkt(0, 0, 1, 1), make_box_wkt(5, 19, 1, 2))
    pixels = locate_labels(make_vector_labels([(wkt, 1)]), [make_grid(), east_grid])
    assert pixels.image_indices.tolist() == [0, 0, 1]
    assert pixels.cols.tolist() == [0, 19, 0]
    assert pixels.region_ids.tolist() == [0, 1, 1]


@pytest.mark.slow
def test_locate_labels_samples_large_class_in_clusters_or_independently():
    features = [(make_box_wkt(0, 0, 1000, 1000), 1), (make_point_wkt(90000, 5), 2)]
    grid = make_grid(10**5, 10**5)
    clustered = locate_features(features, grid, max_per_class=640, cluster_size=8)
    independent = locate_features(features, grid, max_per_class=640, cluster_size=1)
    for pixels in (clustered, independent):
        assert np.bincount(pixels.class_indices).tolist() == [640, 1]
        assert np.bincount(pixels.class_indices, pixels.weights).tolist() == [10**6, 1]
    assert len(set(zip(clustered.rows // 8, clustered.cols // 8, strict=True))) == 11
    assert len(set(zip(independent.rows // 8, independent.cols // 8, strict=True))) > 600
    assert abs(independent.rows[:-1].mean() - 500) < 40


def test_locate_labels_divides_max_total_equally_between_classes():
    features = [
        (make_box_wkt(0, 0, 100, 100), 1),
        (make_box_wkt(100, 0, 100, 90), 2),
        (make_box_wkt(200, 0, 2, 5), 3),
    ]
    pixels = locate_features(features, make_grid(300, 100), max_per_class=4000, max_total=3000)
    assert np.bincount(pixels.class_indices).tolist() == [1000, 1000, 10]
    assert np.bincount(pixels.class_indices, pixels.weights).round().tolist() == [10_000, 9000, 10]


def test_locate_labels_footprint_includes_unsampled_pixels():
    (footprint,) = locate_features([(make_box_wkt(0, 0, 20, 8), 1)], max_per_class=1).footprints
    rows, cols = np.indices((20, 20)).reshape(2, -1)
    np.testing.assert_array_equal(footprint.contains_pixels(make_grid(), rows, cols), cols < 8)


@pytest.mark.parametrize(
    ("nodata", "expected"),
    [(None, {(0, 1): 1, (1, 0): 2, (1, 1): 255}), (255, {(0, 0): 0, (0, 1): 1, (1, 0): 2})],
)
def test_locate_labels_treats_zero_as_unlabelled_unless_raster_declares_nodata(
    tmp_path, nodata, expected
):
    assert get_pixel_codes(locate_raster(tmp_path, RASTER_LABELS, nodata=nodata)) == expected


def test_locate_labels_resamples_coarser_raster_in_another_crs(tmp_path):
    transform = (500000, 20, 0, 15800000, 0, -20)
    pixels = locate_raster(tmp_path, RASTER_LABELS, transform=transform, epsg=32733, nodata=255)
    expected = {
        (row, col): RASTER_LABELS[row // 2, col // 2]
        for row, col in np.ndindex(4, 4)
        if min(row, col) < 2
    }
    assert get_pixel_codes(pixels) == expected


def test_locate_labels_rejects_raster_outside_image(tmp_path):
    with pytest.raises(UserError, match="no labelled pixel"):
        locate_raster(tmp_path, RASTER_LABELS, transform=(0, *TRANSFORM[1:]))


def test_locate_labels_uses_connected_components_as_raster_regions(tmp_path):
    values = np.random.default_rng(0).choice(3, (1100, 30), p=[0.1, 0.65, 0.25]).astype("u1")
    pixels = locate_raster(tmp_path, values, make_grid(1100, 30))
    components = ndimage.label(values == 1)[0] - ndimage.label(values == 2)[0]
    expected = components[pixels.rows, pixels.cols]
    pair_count = len(set(zip(expected, pixels.region_ids, strict=True)))
    assert pair_count == len(set(expected)) == pixels.region_ids.max() + 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["potsdam/train", "indian_pines/standard_train"])
def test_locate_labels_agrees_on_real_polygons_and_their_raster(data, name):
    grids = [Cube(RasterSource(str((data / name).parent / "image.tif"))).grid]
    sampling = SamplingConfig(max_per_class=200)
    from_polygons = locate_labels(
        read_vector_labels(f"{data / name}.gpkg", "code"), grids, sampling
    )
    from_raster = locate_labels(RasterLabels(RasterSource(f"{data / name}.tif")), grids, sampling)
    assert get_pixel_codes(from_polygons) == get_pixel_codes(from_raster)
    np.testing.assert_array_equal(from_polygons.region_ids, from_raster.region_ids)


def test_drop_pixels_reports_lost_features_and_classes():
    pixels = locate_values("a", "b", "c")
    remaining = pixels.drop_pixels(pixels.cols == 1, "on nodata")
    assert [info.name for info in remaining.classes] == ["a", "c"]
    assert remaining.class_indices.tolist() == [0, 1]
    assert has_message(remaining, "class b is lost: its labels lie on nodata")
    assert has_message(remaining, "(id 2)")


def test_drop_pixels_rejects_dropping_every_pixel():
    pixels = locate_values("a", "b")
    with pytest.raises(UserError, match="All labelled pixels of labels lie on nodata"):
        pixels.drop_pixels(pixels.cols >= 0, "on nodata")


def test_check_remaining_classes_rejects_single_class_after_loss():
    pixels = locate_features([(make_point_wkt(0, 0), 1), (make_point_wkt(99, 0), 2)])
    with pytest.raises(UserError, match="Only one class.*class 2 is lost.*outside"):
        pixels.check_remaining_classes()
