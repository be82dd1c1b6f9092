"""Matching of stacks, whose bands are known by name or repeat for several dates."""

import numpy as np
import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.feedback import Level
from hsimamba_plugin.geo.image.band_statistics import compute_band_statistics, match_image_bands
from support import factories

VALUES = factories.make_scene(bands=4)[0]
WAVELENGTHS = [490, 560, 665, 865]
NAMES = ["B02", "B03", "B8A", "B11"]


def match_cubes(training_cube, cube):
    return match_image_bands(compute_band_statistics([training_cube]).bands, cube)


@pytest.fixture
def single_date(make_cube):
    return make_cube(VALUES, wavelengths=WAVELENGTHS)


@pytest.fixture
def two_dates(make_cube):
    return make_cube(np.vstack([VALUES, VALUES // 2]), wavelengths=WAVELENGTHS * 2)


def test_match_finds_band_ids_inside_longer_names(make_cube):
    names = [f"T33_20270105_{name}_20m" for name in ("B11", "B2", "B3", "B8A")]
    match, _ = match_cubes(make_cube(VALUES, NAMES), make_cube(VALUES[[3, 0, 1, 2]], names))
    assert match.band_indices == [1, 2, 3, 0]


def test_match_ignores_sequential_names(make_cube):
    names = ["Band 1", "Band 2", "Band 3", "Band 4"]
    match, _ = match_cubes(make_cube(VALUES, NAMES), make_cube(VALUES, names))
    assert match.band_indices == [0, 1, 2, 3]


def test_match_rejects_missing_named_band(make_cube):
    with pytest.raises(UserError, match="B8A"):
        match_cubes(make_cube(VALUES, NAMES), make_cube(VALUES, ["B02", "B03", "B08", "B11"]))


def test_match_uses_names_when_only_model_has_wavelengths(make_cube):
    training_cube = make_cube(VALUES, ["B02", "B03", "B04", "B8A"], wavelengths=WAVELENGTHS)
    cube = make_cube(VALUES[[1, 0, 2, 3]], ["B03", "B02", "B04", "B8A"])
    match, _ = match_cubes(training_cube, cube)
    assert match.band_indices == [1, 0, 2, 3]


def test_match_prefers_wavelengths_to_names(make_cube):
    names = ["B02", "B03", "B04", "B8A"]
    training_cube = make_cube(VALUES, names, wavelengths=WAVELENGTHS)
    match, _ = match_cubes(training_cube, make_cube(VALUES, names[::-1], wavelengths=WAVELENGTHS))
    assert match.band_indices == [0, 1, 2, 3]


def test_match_rejects_single_date_for_two_date_model(single_date, two_dates):
    with pytest.raises(UserError, match="stack of 2"):
        match_cubes(two_dates, single_date)


def test_match_warns_on_two_dates_for_single_date_model(single_date, two_dates):
    _, messages = match_cubes(single_date, two_dates)
    assert messages[0].level is Level.WARNING


def test_compute_band_statistics_rejects_one_file_per_band(make_cube):
    with pytest.raises(UserError, match="Stack them"):
        compute_band_statistics([make_cube(band[None]) for band in VALUES])
