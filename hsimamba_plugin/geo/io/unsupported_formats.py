"""Recognition of file formats that cannot be read, with instructions to convert them."""

import re
from pathlib import Path

from ...core.errors import UserError

_SIGNATURE_BYTES = 400

# Each value is a description of the format, and the instruction to convert it.
_ENVI_ROI_FORMAT = "an ENVI ROI file", "In ENVI's ROI Tool, export the ROIs to a shapefile"
_FORMATS_BY_SIGNATURE = {
    rb"MATLAB \d": ("a MATLAB file", "Convert its array to a GeoTIFF or an ENVI image"),
    rb"; ENVI Output of ROIs|.{,200}<RegionsOfInterest": _ENVI_ROI_FORMAT,
    rb"\x93NUMPY": ("a NumPy file", "Convert its array to a GeoTIFF or an ENVI image"),
}
_FORMATS_BY_SUFFIX = {
    ".roi": _ENVI_ROI_FORMAT,
    ".evf": ("an ENVI vector file", "In ENVI, convert it to a shapefile"),
    ".aoi": ("an ERDAS IMAGINE AOI file", "In IMAGINE, export the AOIs to a shapefile"),
    ".pkl": (
        "a pickle, which could run code",
        "Export its labels to a GeoPackage, in the tool that wrote it",
    ),
    ".xls": ("an old Excel workbook", "Save it as CSV or XLSX"),
    ".numbers": ("a Numbers spreadsheet", "Export it as CSV"),
    **dict.fromkeys(
        (".qgs", ".qgz", ".qlr", ".lyr", ".lyrx"),
        ("a link to layers", "Export the layer to a GeoPackage or a GeoTIFF"),
    ),
    **dict.fromkeys((".rar", ".7z"), ("an archive", "Extract it")),
}


def check_supported_format(path: str) -> None:
    """Check that the file at `path` is not in a format that is known to be unsupported.

    Raises:
        UserError: If it is. The message says how to convert the file.
    """
    file = Path(path)
    if not file.is_file():
        return
    with file.open("rb") as stream:
        first_bytes = stream.read(_SIGNATURE_BYTES)
    signature_matches = (
        file_format
        for signature, file_format in _FORMATS_BY_SIGNATURE.items()
        if re.match(signature, first_bytes, re.DOTALL)
    )
    if unsupported_format := next(signature_matches, _FORMATS_BY_SUFFIX.get(file.suffix.lower())):
        description, instruction = unsupported_format
        raise UserError(
            f"Cannot read {file.name}: it is {description}. {instruction}, and use that."
        )
