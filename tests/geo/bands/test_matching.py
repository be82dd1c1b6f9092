import numpy as np
import pytest
import spectral

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.bands.matching import estimate_fwhm
from hsimamba_plugin.geo.image.band_statistics import compute_band_statistics, match_image_bands
from hsimamba_plugin.geo.image.cube import Cube
from support import factories

# Two overlapping detectors, which both have a band at 900 nm.
WAVELENGTHS = np.r_[400:921:10, 900, 911:1300:10].astype(float)
VALUES = factories.make_striped_scene(8, 8, len(WAVELENGTHS))[0].astype("f4")
ALL_BANDS = np.arange(len(WAVELENGTHS))
GOOD_BANDS = np.delete(ALL_BANDS, [20, 21, 22])


@pytest.fixture
def model(make_cube):
    cube = make_cube(VALUES, wavelengths=WAVELENGTHS, bbl=np.isin(ALL_BANDS, GOOD_BANDS))
    return compute_band_statistics([cube]).bands


@pytest.mark.parametrize(
    "order",
    [ALL_BANDS, GOOD_BANDS, ALL_BANDS[::-1], GOOD_BANDS[::-1], WAVELENGTHS.argsort(kind="stable")],
)
@pytest.mark.parametrize("nanometres_per_unit", [1, 1000])
def test_match_finds_identical_bands_in_any_order(make_cube, model, order, nanometres_per_unit):
    cube = make_cube(VALUES[order], wavelengths=WAVELENGTHS[order] / nanometres_per_unit)
    match, _ = match_image_bands(model, cube)
    assert not match.resampling
    assert order[match.band_indices].tolist() == model.used


@pytest.mark.parametrize("drift", [-0.8, 0.8])
def test_match_tolerates_small_wavelength_drift(make_cube, model, drift):
    match, _ = match_image_bands(model, make_cube(VALUES, wavelengths=WAVELENGTHS + drift))
    assert not match.resampling
    assert match.band_indices == model.used


def test_match_uses_positions_without_wavelengths(make_cube, model):
    match, messages = match_image_bands(model, make_cube(VALUES))
    assert match.band_indices == model.used
    assert "by count" in messages[0].text


def test_match_accepts_only_used_bands_without_wavelengths(make_cube, model):
    match, _ = match_image_bands(model, make_cube(VALUES[GOOD_BANDS]))
    assert match.band_indices == list(range(len(GOOD_BANDS)))


def test_match_rejects_other_band_count_without_wavelengths(make_cube, model):
    with pytest.raises(UserError, match="has 50 bands, but the model was trained on 93"):
        match_image_bands(model, make_cube(VALUES[:50]))


def test_match_rejects_bad_required_band_without_wavelengths(make_cube, model):
    with pytest.raises(UserError, match="needs bands 4,"):
        match_image_bands(model, make_cube(VALUES, bbl=ALL_BANDS != 3))


def test_match_resamples_other_wavelengths(make_cube, model):
    wavelengths = WAVELENGTHS[::-1] + 5
    match, _ = match_image_bands(model, make_cube(VALUES[::-1], wavelengths=wavelengths))
    source_centres = match.resampling.source_centres
    assert source_centres == sorted(source_centres)
    assert source_centres == wavelengths[match.band_indices].tolist()
    assert match.resampling.target_centres == model.wavelengths


def test_match_interpolates_single_bad_band(make_cube, model):
    cube = make_cube(VALUES, wavelengths=WAVELENGTHS, bbl=ALL_BANDS != 5)
    resampling = match_image_bands(model, cube)[0].resampling
    assert np.flatnonzero(np.array(resampling.matching_band_indices) < 0).tolist() == [5]
    assert resampling.target_fwhm[4] == 10
    assert resampling.target_fwhm[5] > 10

    resampler = spectral.BandResampler(
        resampling.source_centres,
        resampling.target_centres,
        resampling.source_fwhm,
        resampling.target_fwhm,
    )
    assert resampler.matrix[5].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "bands, expected_message",
    [(slice(10, None), "at 400-480 nm"), (slice(None, None, 8), "does not cover")],
)
def test_match_rejects_uncovered_wavelengths(make_cube, model, bands, expected_message):
    with pytest.raises(UserError, match=expected_message):
        match_image_bands(model, make_cube(VALUES[bands], wavelengths=WAVELENGTHS[bands]))


def test_match_rejects_much_wider_bands(make_cube, model):
    cube = make_cube(VALUES, wavelengths=WAVELENGTHS + 3, fwhm=np.full(len(ALL_BANDS), 40))
    with pytest.raises(UserError, match="narrow enough"):
        match_image_bands(model, cube)


def test_estimate_fwhm_ignores_gap_of_removed_bands():
    centres = np.r_[400:600:10, 800:1000:10].astype(float)
    assert (estimate_fwhm(centres, None) == 10).all()


@pytest.mark.slow
def test_match_resamples_real_enmap_cube_to_hymap_model(data):
    hymap, enmap = (
        Cube(RasterSource(str(data / f"berlin_hymap/{sensor}02_Berlin_Urban_Gradient_2009.bsq")))
        for sensor in ("HyMap", "EnMAP")
    )
    resampling = match_image_bands(compute_band_statistics([hymap]).bands, enmap)[0].resampling
    distances = np.abs(np.subtract.outer(resampling.target_centres, resampling.source_centres))
    overlap_distances = np.add.outer(resampling.target_fwhm, resampling.source_fwhm) / 2
    assert (distances < overlap_distances).any(axis=1).all()
