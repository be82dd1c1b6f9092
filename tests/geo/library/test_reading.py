"""Reading spectral libraries, and deriving their classes."""

import numpy as np
import pytest
from spectral.io import envi as spectral_envi

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import LibraryFile
from hsimamba_plugin.geo.library.envi import write_envi_library
from hsimamba_plugin.geo.library.profiles import SpectralLibrary, SpectralProfile, to_nanometres
from hsimamba_plugin.geo.library.reading import read_labelled_spectra, read_library

TABLE_DIALECTS = {
    "plain": "name,400,410.5,420\nGrass 1,0.1,0.2,0.3\nRoof,0.4,,0.6\n",
    "excel-decimal-comma": (
        "\ufeffMy spectra\r\nname;0,4 µm;0,4105 µm;0,42 µm\r\n"
        "Grass 1;0,1;0,2;0,3\r\nRoof;0,4;#N/A;0,6\r\n"
    ),
    "r": '"","X400","X410.5","X420"\n"Grass 1",0.1,0.2,0.3\n"Roof",0.4,NA,0.6\n',
    "columns": "Wavelength (nm)\tGrass 1\tRoof\n400\t0.1\t0.4\n410.5\t0.2\tNaN\n420\t0.3\t0.6\n",
    "envi-plot": (
        "ENVI ASCII Plot File\nColumn 1: Wavelength\nColumn 2: Grass 1~~1\nColumn 3: Roof~~2\n"
        "  400.0  0.1  0.4\n  410.5  0.2  NaN\n  420.0  0.3  0.6\n"
    ),
}
TABLE_WITH_TOTAL = (
    "name,450,550,650,750,\nOak,0.1,0.2,0.1,0.5,\nIce,.9,.8,.8,.7,\nTotal,1,1,.9,1.2,"
)


def read_table_text(directory, text, filename="library.csv"):
    (directory / filename).write_bytes(text.encode())
    return read_labelled_spectra(LibraryFile(str(directory / filename)))


@pytest.mark.parametrize("dialect", TABLE_DIALECTS)
def test_read_labelled_spectra_accepts_table_dialects(tmp_path, dialect):
    library = read_table_text(tmp_path, TABLE_DIALECTS[dialect], "library.txt")
    assert [info.name for info in library.labels.classes] == ["Grass", "Roof"]
    np.testing.assert_allclose(library.profiles[0].wavelengths, [400, 410.5, 420])
    actual_spectra = [profile.values for profile in library.profiles]
    np.testing.assert_allclose(actual_spectra, [[0.1, 0.2, 0.3], [0.4, np.nan, 0.6]])


def test_read_labelled_spectra_ignores_total_row_and_empty_column(tmp_path):
    library = read_table_text(tmp_path, TABLE_WITH_TOTAL)
    assert [info.name for info in library.labels.classes] == ["Ice", "Oak"]


def test_read_labelled_spectra_does_not_use_damaged_band_as_class_field(tmp_path):
    with pytest.raises(UserError, match="fields are: name, #REF!") as caught:
        read_table_text(tmp_path, TABLE_WITH_TOTAL.replace("450", "#REF!"))
    assert caught.value.options == {"library_field": None}


@pytest.mark.slow
@pytest.mark.parametrize("extension", ["hdr", "csv", "gpkg"])
def test_read_labelled_spectra_gives_same_berlin_library_from_each_file(data, extension):
    stem = data / "libraries" / "library_berlin"
    expected = read_labelled_spectra(LibraryFile(f"{stem}.sli", "level_3"))
    actual = read_labelled_spectra(LibraryFile(f"{stem}.{extension}", "level_3"))
    assert np.bincount(expected.labels.class_indices).tolist() == [18, 15, 23, 4, 13, 2]
    np.testing.assert_array_equal(actual.labels.class_indices, expected.labels.class_indices)
    np.testing.assert_allclose(actual.profiles[9].values, expected.profiles[9].values)
    np.testing.assert_allclose(actual.profiles[9].wavelengths, expected.profiles[9].wavelengths)


def test_read_library_reads_envi_library_written_by_spectral_python(tmp_path):
    spectra = np.random.default_rng(0).random((2, 3), dtype="f4")
    header = {"wavelength": [0.4, 0.5, 0.6], "fwhm": [0.01] * 3, "spectra names": ["Oak", "Ice"]}
    spectral_envi.SpectralLibrary(spectra, header).save(str(tmp_path / "library"))

    library = read_library(str(tmp_path / "library.hdr"))

    assert library.fields == {"spectra names": ["Oak", "Ice"]}
    np.testing.assert_array_equal([profile.values for profile in library.profiles], spectra)
    np.testing.assert_allclose(library.profiles[0].wavelengths, [400, 500, 600])
    np.testing.assert_allclose(library.profiles[0].fwhm, 10)


def test_write_envi_library_is_readable_by_spectral_python(tmp_path):
    spectra = np.random.default_rng(0).random((2, 3), dtype="f4")
    wavelengths = np.array([400.0, 500, 600])
    profiles = [SpectralProfile(spectrum, wavelengths) for spectrum in spectra]
    library = SpectralLibrary(profiles, {"name": ["Oak", "Ice"]})
    write_envi_library(library, str(tmp_path / "library.sli"))

    actual = spectral_envi.open(str(tmp_path / "library.hdr"))

    assert actual.names == ["Oak", "Ice"]
    assert actual.bands.centers == wavelengths.tolist()
    np.testing.assert_array_equal(actual.spectra, spectra)


@pytest.mark.parametrize("unit_in_nanometres", [1, 1e3, 1e9])
def test_to_nanometres_infers_unit_from_wavelengths(unit_in_nanometres):
    wavelengths = np.array([400.0, 2500]) / unit_in_nanometres
    fwhm = np.array([5.0, 10]) / unit_in_nanometres
    np.testing.assert_allclose(to_nanometres(wavelengths), [400, 2500])
    np.testing.assert_allclose(to_nanometres(fwhm, wavelengths), [5, 10])
