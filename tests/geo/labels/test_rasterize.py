"""Rasterizing geometries with many vertices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hsimamba_plugin.core.feedback import SILENT
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from hsimamba_plugin.geo.labels.geometry import GeometryParts
from hsimamba_plugin.geo.labels.locate import locate_labels
from hsimamba_plugin.geo.labels.rasterize import LabelRasterizer, PolygonRasterizer
from hsimamba_plugin.geo.labels.vertex_runs import VertexRuns
from support import factories

GRID = factories.make_grid(200, 200)


def format_ring(vertices):
    closed = [*vertices, vertices[0]]
    return f"({', '.join(factories.format_coordinates(*vertex) for vertex in closed)})"


def make_wavy_ring(rng, centre, mean_radius, vertex_count):
    angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    radii = mean_radius * (1 + 0.3 * np.sin(rng.integers(2, 30) * angles))
    return centre + radii[:, None] * np.column_stack([np.sin(angles), np.cos(angles)])


@translate_gdal_errors("test")
def decompose_wkt(wkt):
    """Return the parts of a geometry, and their vertices in pixel coordinates."""
    labels = factories.make_vector_labels([(wkt, 1)])
    parts = GeometryParts(labels.features, SILENT)
    return parts, parts.to_pixel_coordinates(GRID, labels.crs)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([7, 33, 64]))
def test_polygon_rasterizer_is_independent_of_windows(seed, window_height):
    rng = np.random.default_rng(seed)
    rings = [
        make_wavy_ring(rng, 100, 80, 5003),
        make_wavy_ring(rng, 80, 15, 700),
        make_wavy_ring(rng, 125, 6, 9),
    ]
    rasterizer = PolygonRasterizer(
        *decompose_wkt(f"POLYGON ({', '.join(map(format_ring, rings))})")
    )
    expected = rasterizer.rasterize(GRID.window.pad(50))[50:-50, 50:-50]
    assert expected[80, 80] == expected[125, 125] == expected[0, 0] == -1
    assert expected[100, 130] == 0
    for window in GRID.window.split(window_height, 2 * window_height):
        actual = rasterizer.rasterize(window)
        np.testing.assert_array_equal(actual, expected[window.to_slices(GRID.window)])


@translate_gdal_errors("test")
def test_label_rasterizer_is_independent_of_tile_size_for_lines():
    ring = make_wavy_ring(np.random.default_rng(0), 100, 70, 4000)
    parts, vertices = decompose_wkt(f"LINESTRING {format_ring(ring)}")

    def list_pixels(tile_size):
        rasterizer = LabelRasterizer(parts, vertices, np.array([1]), GRID, tile_size)
        return sorted(np.hstack(list(rasterizer.iterate_pixels(SILENT))).T.tolist())

    expected = list_pixels(512)
    assert len(expected) > 400
    assert list_pixels(16) == expected


def test_simplify_outside_drops_most_of_a_million_vertices():
    ring = make_wavy_ring(np.random.default_rng(0), 5000, 3000, 10**6)
    window = Window(4900, 7900, 200, 200)
    ring_sizes, vertices = VertexRuns([len(ring)], ring).simplify_outside(window)
    assert ring_sizes == [len(vertices)]
    assert len(vertices) < 3000


@pytest.mark.parametrize("vertex_count", [100, 3000])
def test_locate_labels_fills_self_intersecting_polygon(vertex_count):
    ring = 50 + 100 * np.random.default_rng(0).random((vertex_count, 2))
    labels = factories.make_vector_labels([(f"POLYGON ({format_ring(ring)})", 1)])
    pixels = locate_labels(labels, [GRID])
    assert len(pixels) > 3000
    assert 50 <= pixels.rows.min() < pixels.cols.max() < 150
