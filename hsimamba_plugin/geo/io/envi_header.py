"""Parsers for the text headers of ENVI and ESRI rasters."""

import json
import re
from pathlib import Path

# Header keys whose value is a list with one entry per band.
BAND_LIST_KEYS = ("wavelength", "fwhm", "bbl", "data_gain_values", "data_offset_values")

_SCALAR_KEYS = ("reflectance_scale_factor", "data_ignore_value")
_DECIMAL_COMMA_NUMBER = r"[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)?"
# A projection name and six numbers, separated by a comma and a space.
_DECIMAL_COMMA_MAP_INFO = rf"\{{[^,]+(,\s+{_DECIMAL_COMMA_NUMBER}){{6}}(,\s|\s*\}})"


def find_header_file(path: str) -> Path | None:
    """Return the .hdr file of the data file at `path`, or None if there is none."""
    stems = path, str(Path(path).parent / Path(path).stem)
    candidates = (Path(stem + suffix) for stem in stems for suffix in (".hdr", ".HDR"))
    return next(filter(Path.is_file, candidates), None)


def read_header_text(file: Path) -> str:
    """Return the text of a header `file`, with normalised line endings.

    Undecodable bytes are replaced, which is safe because the keys and numbers are ASCII.
    """
    data = file.read_bytes()
    text = data.decode(json.detect_encoding(data), "replace").replace("\xa0", " ")
    return "\n".join(text.splitlines())


def parse_envi_header(text: str) -> dict[str, str]:
    """Parse the `text` of an ENVI header.

    Returns:
        The values under normalised keys, such as "data_gain_values". Decimal commas, which some
        locales write, are converted to points.
    """
    pairs = re.findall(r"(?m)^([^=;\n]+)=[ \t]*(\s*\{[^}]*\}|.*)", text)
    header = normalize_header_keys({key: value.strip() for key, value in pairs})
    band_count = _parse_band_count(header.get("bands", ""))
    for key in header.keys() & BAND_LIST_KEYS:
        header[key] = _convert_decimal_commas(header[key], band_count)
    for key in header.keys() & _SCALAR_KEYS:
        if re.fullmatch(_DECIMAL_COMMA_NUMBER, header[key]):
            header[key] = header[key].replace(",", ".")
    if re.match(_DECIMAL_COMMA_MAP_INFO, header.get("map_info", "")):
        header["map_info"] = re.sub(r"(?<=\d),(?=\d)", ".", header["map_info"])
    return header


def parse_esri_header(text: str) -> dict[str, str]:
    """Parse the `text` of an ESRI header, including the WAVELENGTHS section that cameras add.

    Returns:
        The values under normalised keys, as from `parse_envi_header`.
    """
    header = normalize_header_keys(dict(re.findall(r"(?m)^[ \t]*(\w+)[ \t]+(\S+)", text)))
    if section := re.search(r"(?ims)^\s*WAVELENGTHS\b(.*?)WAVELENGTHS_END", text):
        band_count = _parse_band_count(header.get("nbands", ""))
        header["wavelength"] = _convert_decimal_commas(section[1], band_count)
    return header


def normalize_header_keys(items: dict[str, str] | None) -> dict[str, str]:
    """Return `items` with lower-case keys, in which underscores replace spaces."""
    return {
        "_".join(decode_gdal_text(key).lower().split()): decode_gdal_text(value)
        for key, value in (items or {}).items()
    }


def decode_gdal_text(text: str | bytes) -> str:
    """Return `text` as a string. GDAL returns bytes for text that is not valid UTF-8."""
    return text.decode("latin-1") if isinstance(text, bytes) else text


def split_header_list(text: str) -> list[str]:
    """Return the entries of a list whose `text` is like "{400, 410}"."""
    return re.findall(r"[^\s,;{}\[\]]+", text)


def _parse_band_count(text: str) -> int:
    return int(text) if text.isdigit() else 0


def _convert_decimal_commas(text: str, band_count: int) -> str:
    """Rewrite a list with decimal points, if only decimal commas give it `band_count` entries."""
    entries = split_header_list(text)
    numbers = re.findall(_DECIMAL_COMMA_NUMBER, text)
    if len(entries) == band_count or len(numbers) != band_count or "." in text:
        return text
    if all(map(str.isdigit, entries)) and entries == sorted(entries, key=int):
        return text  # ascending integers: the list is too long, and its commas are separators
    return "{" + ", ".join(number.replace(",", ".") for number in numbers) + "}"
