import numpy as np
import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.geo.image.band_statistics import compute_band_statistics, match_image_bands
from support import factories

WAVELENGTHS = np.r_[400:921:10, 900, 911:1300:10].astype(float)
VALUES = factories.make_striped_scene(8, 8, len(WAVELENGTHS))[0].astype("f4")
WATER_VALUES = VALUES * np.geomspace(0.15, 0.01, len(WAVELENGTHS))[:, None, None]
WATER_VAPOUR_ABSORPTION = np.exp(-(((WAVELENGTHS[:, None] - [940, 1130]) / 25) ** 2)).sum(axis=1)
# The stored values and the declared scale of each test image.
IMAGES = {
    "undeclared": (VALUES, None),
    "declared": (VALUES, 1e-4),
    "unit range": (VALUES / 1e4, None),
    "ten times unit range": (VALUES / 1e3, None),
    "tenth": (VALUES / 10, None),
    "quarter": (VALUES / 4, None),
    "water": (WATER_VALUES, None),
    "unit range water": (WATER_VALUES / 1e4, None),
    "unit range bright": (VALUES / 4e3, None),
    "radiance": (VALUES * (1 - 0.6 * WATER_VAPOUR_ABSORPTION)[:, None, None], None),
}


@pytest.fixture
def match_images(make_cube):
    """A function that matches one of `IMAGES` to a model of another."""

    def match_by_name(training_name, image_name):
        training_cube, cube = (
            make_cube(values, wavelengths=WAVELENGTHS, scale=scale)
            for values, scale in (IMAGES[training_name], IMAGES[image_name])
        )
        return match_image_bands(compute_band_statistics([training_cube]).bands, cube)[0]

    return match_by_name


@pytest.mark.parametrize(
    "training_name, image_name, expected_scale",
    [
        ("declared", "unit range", 1),
        ("unit range", "declared", 1e-4),
        ("declared", "undeclared", 1e-4),
        ("undeclared", "declared", 1),
        ("undeclared", "quarter", 1),
        ("undeclared", "water", 1),
        ("unit range water", "unit range bright", 1),
    ],
)
def test_check_scale_accepts_compatible_scales(
    match_images, training_name, image_name, expected_scale
):
    assert set(match_images(training_name, image_name).scale) == {expected_scale}


@pytest.mark.parametrize(
    "first_name, second_name",
    [("undeclared", "unit range"), ("unit range", "ten times unit range"), ("undeclared", "tenth")],
)
def test_check_scale_rejects_other_unit_in_both_directions(match_images, first_name, second_name):
    with pytest.raises(UserError, match="another scale"):
        match_images(first_name, second_name)
    with pytest.raises(UserError, match="another scale"):
        match_images(second_name, first_name)


def test_check_scale_rejects_radiance_of_same_magnitude(match_images):
    with pytest.raises(UserError, match="looks like radiance"):
        match_images("undeclared", "radiance")


def test_check_scale_rejects_reflectance_for_radiance_model(match_images):
    with pytest.raises(UserError, match="looks like reflectance"):
        match_images("radiance", "undeclared")


@pytest.mark.parametrize("training_declares_offset", [False, True])
def test_check_scale_aligns_offset_that_one_side_declares(make_cube, training_declares_offset):
    values = factories.make_scene(bands=4)[0]
    cubes = [make_cube(values), make_cube(values + 1000, scale=1e-4, offset=-0.1)]
    training_cube, cube = reversed(cubes) if training_declares_offset else cubes
    model = compute_band_statistics([training_cube]).bands
    match, _ = match_image_bands(model, cube)
    stored_mean = cube.read_values(cube.grid.window, range(4)).mean(axis=(1, 2))
    assert stored_mean * match.scale + match.offset == pytest.approx(model.mean, rel=1e-3)
