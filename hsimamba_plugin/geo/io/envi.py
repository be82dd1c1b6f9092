"""Opening and validating raw binary rasters whose headers GDAL would misread."""

import os
import re
from html import escape
from pathlib import Path

from osgeo import gdal

from ...core.errors import UserError
from .envi_header import (
    find_header_file,
    normalize_header_keys,
    parse_envi_header,
    parse_esri_header,
    read_header_text,
)

_MAX_VALUE_LENGTH = 9000  # characters; GDAL stops parsing a header at a longer line


def read_envi_header(path: str) -> dict[str, str]:
    """Return the parsed ENVI header of the local data file at `path`; empty if it has none."""
    header_file = find_header_file(path) if os.path.isfile(path) else None
    text = read_header_text(header_file) if header_file else ""
    return parse_envi_header(text) if text.lstrip().upper().startswith("ENVI") else {}


def matches_header(dataset: gdal.Dataset, header: dict[str, str]) -> bool:
    """Return whether the ENVI metadata of `dataset` equals the parsed `header`.

    They can differ because GDAL stops at a long line, and prefers a stale .aux.xml file.
    """

    def to_comparable(items: dict[str, str]) -> dict[str, str]:
        # GDAL rewrites the description, and omits each value that contains "=".
        return {
            key: re.sub(r"[ \n\t]", "", value)
            for key, value in items.items()
            if value and key != "description" and "=" not in header.get(key, "")
        }

    gdal_header = normalize_header_keys(dataset.GetMetadata("ENVI"))
    return to_comparable(header) == to_comparable(gdal_header)


def open_with_header(path: str, header: dict[str, str]) -> gdal.Dataset:
    """Open the data file at `path` with the parsed `header` instead of its own header file.

    GDAL finds a header by the data file's name, so both get an alias in one virtual directory.
    """
    lines = (f"{key.replace('_', ' ')} = {_wrap_value(value)}" for key, value in header.items())
    header_bytes = "\n".join(["ENVI", *lines, ""]).encode()
    directory = f"/vsimem/{os.urandom(8).hex()}"
    name = Path(path).name
    alias_path = f"{directory}/as/{name}"
    virtual_files = {
        f"{directory}/header": header_bytes,
        f"{alias_path}.hdr": _build_sparse_alias(f"{directory}/header", len(header_bytes)),
        alias_path: _build_sparse_alias(os.path.abspath(path), os.path.getsize(path)),
    }
    try:
        for virtual_path, content in virtual_files.items():
            gdal.FileFromMemBuffer(virtual_path, content)
        return gdal.OpenEx(
            f"/vsisparse/{alias_path}",
            gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR,
            allowed_drivers=["ENVI"],
            open_options=[],
            sibling_files=[f"{name}.hdr"],
        )
    finally:
        for virtual_path in virtual_files:
            gdal.Unlink(virtual_path)


def _wrap_value(value: str) -> str:
    """Wrap a list, or truncate a scalar, so that no line is too long for GDAL."""
    if value.startswith("{"):
        return re.sub(r"([^\n]{500}[,\s])", "\\1\n", value)
    return value[:_MAX_VALUE_LENGTH]


def _build_sparse_alias(path: str, size: int) -> bytes:
    """Return a /vsisparse/ description that maps all `size` bytes of the file at `path`."""
    region = f'<Filename relative="0">{escape(path)}</Filename><RegionLength>{size}</RegionLength>'
    body = f"<Length>{size}</Length><SubfileRegion>{region}</SubfileRegion>"
    return f"<VSISparseFile>{body}</VSISparseFile>".encode()


def check_binary_layout(dataset: gdal.Dataset, path: str) -> None:
    """Check that GDAL will read the correct bytes of an ENVI or ESRI raster.

    Args:
        dataset: The raster, opened with the ENVI or EHdr driver.
        path: Path of its data file.

    Raises:
        UserError: If the file is truncated, or has padding that GDAL ignores.
    """
    item_size = gdal.GetDataTypeSize(dataset.GetRasterBand(1).DataType) // 8
    row_bytes = dataset.RasterXSize * item_size
    if dataset.GetDriver().ShortName == "EHdr":
        is_multibyte = item_size > 1
        padding_keys = (
            _find_esri_padding(path, row_bytes, dataset.RasterCount) if is_multibyte else []
        )
    else:
        header = normalize_header_keys(dataset.GetMetadata("ENVI"))
        _check_file_size(path, header, row_bytes * dataset.RasterYSize * dataset.RasterCount)
        padding_keys = _find_envi_padding(header)
    if padding_keys:
        raise UserError(
            f"{Path(path).name} has padding between its values "
            f"({padding_keys[0].replace('_', ' ')} in its header), which GDAL would read as "
            "pixels. Export it without padding from the camera's software."
        )


def _find_esri_padding(path: str, row_bytes: int, band_count: int) -> list[str]:
    """Return the keys of an ESRI header that declare padding."""
    header_file = find_header_file(path)
    header = parse_esri_header(read_header_text(header_file)) if header_file else {}
    unpadded_sizes = {
        "bandrowbytes": [0, row_bytes],
        "totalrowbytes": [0, row_bytes, row_bytes * band_count],
        "bandgapbytes": [0],
    }
    return [
        key for key, sizes in unpadded_sizes.items() if header.get(key, "0") not in map(str, sizes)
    ]


def _find_envi_padding(header: dict[str, str]) -> list[str]:
    """Return the keys of an ENVI header that declare padding which GDAL does not skip."""
    keys = ["minor_frame_offsets"]
    if header.get("interleave", "bsq").strip().lower() == "bsq":
        keys.append("major_frame_offsets")
    return [key for key in keys if re.search("[1-9]", header.get(key, ""))]


def _check_file_size(path: str, header: dict[str, str], pixel_bytes: int) -> None:
    """Reject a truncated ENVI file, which GDAL would treat as sparse and pad with zeros."""
    is_gzipped = header.get("file_compression", "0").strip() != "0"
    header_offset = header.get("header_offset", "").strip()
    expected_size = pixel_bytes + (int(header_offset) if header_offset.isdigit() else 0)
    stat = gdal.VSIStatL(f"/vsigzip/{path}" if is_gzipped else path)
    if stat is not None and stat.size < expected_size:
        raise UserError(
            f"{Path(path).name} is truncated: its header describes {expected_size:,} bytes, but "
            f"it has {stat.size:,}. Copy or download it again."
        )
