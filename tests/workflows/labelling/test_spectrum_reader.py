"""The spectrum reader, and the magic wand and class signatures that are built on it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal, ogr
from scipy import ndimage

from hsimamba_plugin.accuracy.separability import compute_jeffries_matusita
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.geo.grid.components import select_connected_component
from hsimamba_plugin.geo.maps.outline import trace_outline
from hsimamba_plugin.workflows.labelling.signatures import compute_class_spectra
from hsimamba_plugin.workflows.labelling.spectrum_reader import (
    COLOUR_INFRARED,
    TRUE_COLOUR,
    SpectrumReader,
)
from hsimamba_plugin.workflows.labelling.wand import MAX_RADIUS, grow_region
from support import factories

CUBE, _ = factories.make_striped_scene(40, 42)  # three stripes, 14 pixels wide
WAVELENGTHS = np.arange(410, 1010, 30)
ROTATED_TRANSFORM = (500000, 8, 6, 5800000, 6, -8)


@pytest.fixture
def open_reader(tmp_path):
    def write_and_open(cube=CUBE, **options):
        path = factories.write_raster(tmp_path / "image.tif", cube, **options)
        return SpectrumReader(RasterSource(path))

    return write_and_open


@pytest.fixture
def reader_with_nodata(open_reader):
    """A reader of a scaled image whose pixel (3, 3) is nodata."""
    cube = CUBE.copy()
    cube[:, 3, 3] = 65535
    return open_reader(cube, scale=1e-4, nodata=65535)


def get_pixel_centre(row, col, transform=factories.TRANSFORM):
    return gdal.ApplyGeoTransform(transform, col + 0.5, row + 0.5)


def test_select_composite_skips_bad_bands(open_reader):
    reader = open_reader(wavelengths=WAVELENGTHS, bbl=WAVELENGTHS != 560)
    red, green, blue = reader.select_composite(TRUE_COLOUR)
    assert (red.band_number, green.band_number, blue.band_number) == (9, 5, 3)
    assert [red.minimum, red.maximum] == pytest.approx(np.percentile(CUBE[8], [2, 98]))


def test_select_composite_rejects_wavelength_outside_sensor_range(open_reader):
    reader = open_reader(wavelengths=WAVELENGTHS + 600)
    with pytest.raises(UserError, match="near 850 nm"):
        reader.select_composite(COLOUR_INFRARED)


def test_axis_is_split_at_bad_and_missing_bands(open_reader):
    wavelengths = np.r_[400:600:10, 900:1100:10][::-1]
    cube, _ = factories.make_striped_scene(bands=40)
    axis = open_reader(cube, wavelengths=wavelengths, bbl=wavelengths != 450).axis
    segment_ends = [axis.positions[segment[[0, -1]]].tolist() for segment in axis.segments]
    assert segment_ends == [[400, 440], [460, 590], [900, 1090]]


def test_read_spectrum_applies_scale(reader_with_nodata):
    actual = reader_with_nodata.read_spectrum(*get_pixel_centre(5, 7))
    assert actual == pytest.approx(CUBE[:, 5, 7] / 1e4)


def test_read_spectrum_returns_none_on_nodata_and_outside_image(reader_with_nodata):
    assert reader_with_nodata.read_spectrum(*get_pixel_centre(3, 3)) is None
    assert reader_with_nodata.read_spectrum(*get_pixel_centre(-1, 3)) is None


def test_grow_region_excludes_nodata(reader_with_nodata):
    assert grow_region(reader_with_nodata, *get_pixel_centre(3, 3), 0.3) is None
    assert grow_region(reader_with_nodata, *get_pixel_centre(5, 7), 0.3).pixel_count == 40 * 14 - 1


@pytest.mark.parametrize("transform", [factories.TRANSFORM, ROTATED_TRANSFORM])
@pytest.mark.parametrize("unit", [1, 1e-4])
def test_grow_region_outlines_stripe_for_any_grid_and_unit(open_reader, transform, unit):
    reader = open_reader(CUBE.astype("f4") * unit, transform=transform)
    region = grow_region(reader, *get_pixel_centre(2, 20, transform), 0.3)
    actual = ogr.CreateGeometryFromWkb(region.wkb)
    expected = ogr.CreateGeometryFromWkt(factories.make_box_wkt(0, 14, 40, 14, transform))
    assert actual.SymDifference(expected).Area() < 1e-3


def test_grow_region_stops_at_maximum_radius(open_reader):
    cube, _ = factories.make_striped_scene(400, 12, classes=2)
    region = grow_region(open_reader(cube), *get_pixel_centre(200, 2), 0.3)
    assert region.pixel_count == (2 * MAX_RADIUS + 1) * 6


@given(st.integers(0, 10**6), st.floats(0.4, 0.95))
def test_trace_outline_returns_valid_polygon_for_any_component(seed, density):
    mask = np.random.default_rng(seed).random((15, 18)) < density
    mask[7, 9] = True
    component = select_connected_component(mask, 7, 9)
    component_labels, _ = ndimage.label(mask)
    assert (component == (component_labels == component_labels[7, 9])).all()

    wkb = trace_outline(component, Window(2, 1, 15, 18), factories.make_grid())
    polygon = ogr.CreateGeometryFromWkb(wkb)
    assert polygon.IsValid()
    assert polygon.Area() == pytest.approx(100 * component.sum())


def test_compute_class_spectra_reports_statistics_and_similar_pair(open_reader):
    # Oak and Ash lie in the same stripe.
    boxes = {"Oak": (0, 0, 10, 10), "Ash": (20, 0, 10, 12), "Water": (0, 30, 1, 1)}
    features = [(factories.make_box_wkt(*box), name) for name, box in boxes.items()]
    spectra = compute_class_spectra(open_reader(), factories.make_vector_labels(features))

    pixel_counts = {key: signature.pixel_count for key, signature in spectra.signatures.items()}
    assert pixel_counts == {"oak": 100, "ash": 120, "water": 1}
    oak_pixels = CUBE[:, :10, :10]
    assert spectra.signatures["oak"].mean == pytest.approx(oak_pixels.mean(axis=(1, 2)))
    assert spectra.signatures["oak"].std == pytest.approx(oak_pixels.std(axis=(1, 2)))
    assert [(pair.first_key, pair.second_key) for pair in spectra.similar_pairs] == [("ash", "oak")]


def test_jeffries_matusita_matches_closed_form_for_shifted_gaussians():
    sample = np.random.default_rng(0).normal(size=(20_000, 3))
    distances = compute_jeffries_matusita([sample, sample + (2, 0, 0)])
    bhattacharyya_distance = 2**2 / 8
    expected = 2 * (1 - np.exp(-bhattacharyya_distance))
    assert distances[0] == pytest.approx([0, expected], abs=0.02)


def test_jeffries_matusita_is_zero_for_identical_single_pixels():
    assert compute_jeffries_matusita([np.ones((1, 3))] * 2)[0, 1] == 0
