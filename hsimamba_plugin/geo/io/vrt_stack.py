"""Finding the multi-band rasters whose bands a VRT passes through unchanged.

GDAL reads a VRT band by band, so it traverses a pixel-interleaved source once for each band.
Reading such a source directly takes one pass.
"""

import os
from dataclasses import dataclass
from xml.etree import ElementTree  # nosec B405

from osgeo import gdal

_MIN_BAND_COUNT = 4
# A source element with any other child, such as ScaleRatio, changes the values.
_PASSTHROUGH_TAGS = {
    "SourceFilename",
    "SourceBand",
    "SourceProperties",
    "SrcRect",
    "DstRect",
    "NODATA",
}


@dataclass(frozen=True)
class VrtSource:
    """A raster that supplies several bands of a VRT over its full extent.

    Attributes:
        path: Path of the raster.
        offset: Row and column of the VRT's origin in the raster, or None if GDAL must resample
            or convert the values.
        nodata: The raster's nodata value and the VRT's, or None if they are the same.
        bands: The raster's band index for each of the VRT's band indices that it supplies.
    """

    path: str
    offset: tuple[int, int] | None
    nodata: tuple[float, float] | None
    bands: dict[int, int]


def find_vrt_sources(dataset: gdal.Dataset) -> list[VrtSource]:
    """Return the multi-band sources of `dataset` by descending band count; none unless a VRT."""
    is_vrt = dataset.GetDriver().ShortName == "VRT"
    xml = dataset.GetMetadata("xml:VRT") if is_vrt else None
    if not xml:
        return []
    root = ElementTree.fromstring(xml[0])  # nosec B314
    merged_sources: dict[tuple, VrtSource] = {}
    for band_index, band_element in enumerate(root.findall("VRTRasterBand")):
        if source := _parse_band_source(dataset, band_element, band_index):
            key = source.path, source.offset, repr(source.nodata)  # NaN does not equal itself
            merged_sources.setdefault(key, source).bands.update(source.bands)
    sources = [source for source in merged_sources.values() if len(source.bands) >= _MIN_BAND_COUNT]
    return sorted(sources, key=lambda source: -len(source.bands))


def _parse_band_source(
    dataset: gdal.Dataset, band_element: ElementTree.Element, band_index: int
) -> VrtSource | None:
    """Return the source of one VRT band, or None unless one unscaled source fills the band."""
    source_elements = [child for child in band_element if child.tag.endswith("Source")]
    if len(source_elements) != 1 or band_element.get("subClass"):
        return None
    source_element = source_elements[0]
    if {child.tag for child in source_element} - _PASSTHROUGH_TAGS:
        return None

    shape = [dataset.RasterYSize, dataset.RasterXSize]
    filename_element = source_element.find("SourceFilename")
    source_rectangle = _parse_rectangle(source_element.find("SrcRect"))
    fills_band = _parse_rectangle(source_element.find("DstRect")) == [0, 0, *shape]
    band_number = source_element.findtext("SourceBand", "1")
    if filename_element is None or not (fills_band and source_rectangle and band_number.isdigit()):
        return None

    path = filename_element.text or ""
    if filename_element.get("relativeToVRT") == "1":
        path = os.path.join(os.path.dirname(dataset.GetDescription()), path)
    is_unchanged = (
        source_rectangle[2:] == shape
        and all(value.is_integer() and value >= 0 for value in source_rectangle)
        and band_element.get("dataType") in ("Float32", "Float64")
    )
    offset = (int(source_rectangle[0]), int(source_rectangle[1])) if is_unchanged else None
    source_nodata = source_element.findtext("NODATA")
    vrt_nodata = band_element.findtext("NoDataValue", "0")
    nodata = None
    if source_nodata and source_nodata != vrt_nodata:
        nodata = float(source_nodata), float(vrt_nodata)
    return VrtSource(path, offset, nodata, {band_index: int(band_number) - 1})


def _parse_rectangle(element: ElementTree.Element | None) -> list[float]:
    """Return [row, column, height, width], or an empty list if `element` is None."""
    if element is None:
        return []
    return [float(element.get(key, "nan")) for key in ("yOff", "xOff", "ySize", "xSize")]
