"""Run-length encoded sets of training pixels."""

import json
from dataclasses import fields

import numpy as np
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays

from hsimamba_plugin.geo.grid.footprint import (
    Footprint,
    compute_run_bounds,
    load_overlapping_footprints,
)
from hsimamba_plugin.geo.grid.grid import Grid
from support import factories

ROWS, COLS = np.indices((9, 12)).reshape(2, -1)


def round_trip_through_json(footprint):
    return Footprint.from_dict(json.loads(json.dumps(footprint.to_dict())))


@settings(max_examples=30)
@given(arrays(bool, len(ROWS)))
def test_footprint_contains_its_pixels_on_any_grid_after_serialization(mask):
    grid = factories.make_grid(9, 12)
    halves = [mask & (COLS < 5), mask & (COLS >= 5)]
    bounds_list = [compute_run_bounds(ROWS[half], COLS[half]) for half in halves]
    footprint = round_trip_through_json(Footprint.from_run_bounds(grid, bounds_list))
    np.testing.assert_array_equal(footprint.contains_pixels(grid, ROWS, COLS), mask)

    finer_grid = factories.make_grid(30, 30, (499990, 5, 0, 15800000, 0, -5), 32733)
    actual = footprint.contains_pixels(finer_grid, 2 * ROWS + 1, 2 * COLS + 2)
    np.testing.assert_array_equal(actual, mask)


def test_to_dict_stores_every_grid_field_under_fixed_keys():
    grid = Grid(2, 3, None, "", gcps=((0, 0, 5, 5, 0),), rpc=(("LINE_OFF", "1"),))
    footprint = Footprint.from_grid(grid)
    keys = list(footprint.to_dict()["grid"])
    assert keys == ["height", "width", "transform", "crs", "gcps", "rpc"]
    assert len(keys) == len(fields(Grid))
    assert round_trip_through_json(footprint).grid == grid


def test_remove_pixels_ignores_pixels_outside_footprint():
    grid = factories.make_grid(9, 12)
    is_left = COLS < 5
    is_top = ROWS < 3
    footprint = Footprint.from_run_bounds(grid, [compute_run_bounds(ROWS[is_left], COLS[is_left])])
    actual = footprint.remove_pixels(ROWS[is_top], COLS[is_top]).contains_pixels(grid, ROWS, COLS)
    np.testing.assert_array_equal(actual, is_left & ~is_top)


def test_load_overlapping_footprints_matches_image_name_without_crs():
    grid = factories.make_grid(transform=None, epsg=None)
    entries = [Footprint.from_grid(grid).to_dict() | {"image": "a.tif"}]
    assert load_overlapping_footprints(entries, grid, "a.tif")
    assert not load_overlapping_footprints(entries, grid, "b.tif")
