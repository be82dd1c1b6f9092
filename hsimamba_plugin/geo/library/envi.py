"""The ENVI library format: a .sli file with a header, and EnMAP-Box's CSV file of attributes."""

import csv
import re
from pathlib import Path

import numpy as np

from ...core.errors import UserError
from ...core.redaction import escape_csv_formula
from ..io.envi import read_envi_header
from ..io.envi_header import find_header_file, split_header_list
from ..io.tables import TableRows, iterate_table_candidates
from .profiles import SpectralLibrary, SpectralProfile, to_nanometres

_DTYPES_BY_CODE = {"1": "u1", "2": "i2", "3": "i4", "4": "f4", "5": "f8", "12": "u2", "13": "u4"}
_LIBRARY_EXTENSIONS = (".sli", ".slb")
# With these, the header's file type decides. Other extensions are sidecars that share the header.
_GENERIC_DATA_EXTENSIONS = ("", ".lib", ".esl", ".img", ".dat")
_NAME_FIELD = "spectra names"


def is_envi_library(path: str) -> bool:
    """Return whether `path` is the data file of an ENVI spectral library."""
    extension = Path(path).suffix.lower()
    if extension in _GENERIC_DATA_EXTENSIONS:
        return "library" in read_envi_header(path).get("file_type", "").lower()
    return extension in _LIBRARY_EXTENSIONS


def read_envi_library(path: str) -> SpectralLibrary:
    """Read a library, with its attribute table if there is one.

    Args:
        path: The library's data file.

    Raises:
        UserError: The header is missing, or does not match the data file or the attribute table.
    """
    header = read_envi_header(path)
    filename = Path(path).name
    if not header:
        raise UserError(f"{filename} has no ENVI header. Put its .hdr file in the same directory.")
    try:
        spectra = _read_spectra(path, header)
        band_count = spectra.shape[1]
        wavelengths = _parse_band_column(header, "wavelength", band_count)
        fwhm = _parse_band_column(header, "fwhm", band_count)
        good_flags = _parse_band_column(header, "bbl", band_count)
    except (KeyError, ValueError) as error:
        raise UserError(
            f"{filename} does not match its header, or is truncated. Copy or export it again."
        ) from error
    if good_flags is not None:
        spectra[:, good_flags == 0] = np.nan
    if wavelengths is not None:
        if fwhm is not None:
            fwhm = to_nanometres(fwhm, wavelengths)
        wavelengths = to_nanometres(wavelengths)

    names = _parse_spectrum_names(header, len(spectra))
    fields = {_NAME_FIELD: names}
    candidate_paths = (Path(f"{path}.csv"), Path(path).with_suffix(".csv"))
    table_paths = [table_path for table_path in candidate_paths if table_path.is_file()]
    if table_paths:
        fields |= _read_attribute_table(table_paths[0], names)
    profiles = [SpectralProfile(spectrum, wavelengths, fwhm) for spectrum in spectra]
    files = [path, str(find_header_file(path)), *map(str, table_paths)]
    return SpectralLibrary(profiles, fields, files)


def _read_spectra(path: str, header: dict[str, str]) -> np.ndarray:
    """Return the scaled values, shape (spectrum, band), with NaN for the ignore value."""
    spectrum_count = int(header["lines"])
    band_count = int(header["samples"])
    byte_order = ">" if header.get("byte_order") == "1" else "<"
    stored_values = np.fromfile(
        path,
        dtype=byte_order + _DTYPES_BY_CODE[header["data_type"]],
        count=spectrum_count * band_count,
        offset=int(header.get("header_offset", 0)),
    ).reshape(spectrum_count, band_count)
    spectra = stored_values.astype(float)
    spectra[stored_values == float(header.get("data_ignore_value", "nan"))] = np.nan
    spectra /= float(header.get("reflectance_scale_factor", 1)) or 1
    return spectra


def _parse_band_column(header: dict[str, str], key: str, band_count: int) -> np.ndarray | None:
    entries = split_header_list(header.get(key, ""))
    return np.array(entries, float).reshape(band_count) if entries else None


def _parse_spectrum_names(header: dict[str, str], spectrum_count: int) -> list[str]:
    """Return the header's names, or numbered names if it does not have one for each spectrum."""
    entries = header.get("spectra_names", "").strip("{} \n").split(",")
    if len(entries) == spectrum_count:
        return [_collapse_whitespace(entry) for entry in entries]
    return [f"Spectrum {index + 1}" for index in range(spectrum_count)]


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _read_attribute_table(path: Path, spectrum_names: list[str]) -> dict[str, list]:
    """Join by name if the names are unique, as the rows may have been sorted; else by position."""
    table = max((rows for _, rows in iterate_table_candidates(str(path))), key=_score_table)
    stripped_rows = [[cell.strip() for cell in row] for row in table]
    field_names, *rows = [row for row in stripped_rows if any(row)]
    rows = [row + [""] * (len(field_names) - len(row)) for row in rows]

    name_columns = (
        index
        for index, field_name in enumerate(field_names)
        if re.fullmatch("(spectra.)?names?", field_name.lower())
    )
    name_column = next(name_columns, 0)
    rows_by_name = {_collapse_whitespace(row[name_column]): row for row in rows}
    unique_names = set(spectrum_names)
    if len(unique_names) == len(spectrum_names) and unique_names <= rows_by_name.keys():
        rows = [rows_by_name[name] for name in spectrum_names]
    if len(rows) != len(spectrum_names):
        raise UserError(
            f"{path.name} has {len(rows)} rows for the library's {len(spectrum_names)} spectra. "
            "Give each spectrum one row."
        )
    return {name: [row[index] for row in rows] for index, name in enumerate(field_names)}


def _score_table(rows: TableRows) -> tuple[bool, int]:
    """Return a sort key that prefers a rectangular table of several columns, then a wider one."""
    row_lengths = [len(row) for row in rows if any(row)]
    column_count = row_lengths[0]
    is_rectangular = len(set(row_lengths)) == 1
    return is_rectangular and column_count > 1, column_count


def write_envi_library(library: SpectralLibrary, path: str) -> None:
    """Write a library as float32, with a .hdr file and a .csv file of its attributes.

    Args:
        library: Spectra that all have the same bands.
        path: The data file to create. The other two files get the same stem.
    """
    spectra = np.array([profile.values for profile in library.profiles], "<f4")
    name_field, *other_fields = library.fields
    # These characters delimit a list in the header.
    names = [re.sub("[,{}]", " ", name) for name in library.fields[name_field]]
    Path(path).write_bytes(spectra.tobytes())
    header_text = _format_header(library.profiles[0], names)
    Path(path).with_suffix(".hdr").write_text(header_text, encoding="utf-8")

    columns = [names, *(library.fields[field] for field in other_fields)]
    with open(Path(path).with_suffix(".csv"), "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([_NAME_FIELD, *other_fields])
        for row in zip(*columns, strict=True):
            writer.writerow([escape_csv_formula(str(value)) for value in row])


def _format_header(profile: SpectralProfile, names: list[str]) -> str:
    items = {
        "description": "{Exported by HSIMamba}",
        "samples": len(profile.values),
        "lines": len(names),
        "bands": 1,
        "header offset": 0,
        "file type": "ENVI Spectral Library",
        "data type": 4,
        "interleave": "bsq",
        "byte order": 0,
        "wavelength units": "Unknown" if profile.wavelengths is None else "Nanometers",
    }
    list_items = ((_NAME_FIELD, names), ("wavelength", profile.wavelengths), ("fwhm", profile.fwhm))
    for key, entries in list_items:
        if entries is not None:
            items[key] = "{\n " + ",\n ".join(map(str, entries)) + "}"
    return "ENVI\n" + "".join(f"{key} = {value}\n" for key, value in items.items())
