"""Descriptions of a job's input rasters, labels and masks, independent of QGIS and GDAL."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from .feedback import Message

# The fields in which a validation sample stores its stratified design.
SAMPLE_FIELDS = ("stratum", "stratum_px", "stratum_n")

_MAX_POINT_WKB_BYTES = 46  # a multipoint of one point with Z and M
# In order of preference.
_NAME_FIELD_PATTERNS = (
    "name",
    "(zone|district|parcel|field|plot|stand).*",
    ".*name.*",
    "label|(.*_)?id",
)


@dataclass(frozen=True)
class RasterSource:
    """A raster that GDAL can open, with the overrides of QGIS's Layer Properties.

    Attributes:
        path: File path or GDAL dataset name.
        crs: WKT that overrides the file's CRS, or empty to keep it.
        nodata: Additional nodata ranges, as inclusive (low, high) pairs. An open end is NaN.
        use_file_nodata: Whether the nodata value that the file declares applies.
    """

    path: str
    crs: str = ""
    nodata: tuple[tuple[float, float], ...] = ()
    use_file_nodata: bool = True


@dataclass(frozen=True)
class Feature:
    """One feature of a label layer.

    Attributes:
        id: Feature ID in the layer.
        wkb: Geometry as WKB, or empty if there is none.
        value: Value of the class field, or None for NULL.
        name: Value of the name field.
        attributes: Further field values, from `select_sample_attributes`.
    """

    id: int
    wkb: bytes
    value: object
    name: object = None
    attributes: dict[str, object] = field(default_factory=dict)


def select_sample_attributes(
    wkb: bytes, fields: Sequence[str], values: Sequence[object]
) -> dict[str, object]:
    """Return the attributes of a feature that may describe a stratified sample's design.

    A point keeps all its attributes, because other tools rename the `SAMPLE_FIELDS`.

    Args:
        wkb: The feature's geometry.
        fields: The layer's field names.
        values: The feature's value in each field.
    """
    is_point = 0 < len(wkb) <= _MAX_POINT_WKB_BYTES
    return {
        name: value
        for name, value in zip(fields, values, strict=True)
        if is_point or name.lower() in SAMPLE_FIELDS
    }


def infer_name_field(fields: Sequence[str]) -> str | None:
    """Return the one of `fields` most likely to name a layer's zones or parcels, or None."""
    for pattern in _NAME_FIELD_PATTERNS:
        for name in fields:
            if re.fullmatch(pattern, name.lower()):
                return name
    return None


@dataclass(frozen=True)
class Category:
    """One entry of a layer's categorized or paletted style.

    Attributes:
        value: The field or pixel value that the entry applies to.
        label: Legend text.
        color: Colour as "#rrggbb".
    """

    value: object
    label: str
    color: str


@dataclass(frozen=True)
class VectorLabels:
    """The features of a vector layer, with the field that holds their classes.

    Attributes:
        features: The layer's features.
        crs: WKT, or empty if the layer has no CRS.
        source: Data source as qgis_process accepts it, such as "rois.gpkg|layername=a", or else
            the layer's name.
        field: Name of the class field.
        categories: Entries of the layer's style.
        name_field: Name of the field that holds class names, or empty.
        messages: Log messages on how `features` differ from those in `source`.
    """

    features: list[Feature]
    crs: str
    source: str
    field: str
    categories: tuple[Category, ...] = ()
    name_field: str = ""
    messages: tuple[Message, ...] = ()

    @property
    def file(self) -> str:
        """Path of the source, without its layer name and filter."""
        if self.source.startswith("delimitedtext://"):
            from urllib.request import url2pathname  # slow to import

            url = self.source.partition("file:")[2].removeprefix("//")
            return url2pathname(url.partition("?")[0])
        return self.source.partition("|")[0]

    @property
    def files(self) -> list[str]:
        """Paths of the source and its sidecar files, which no output may replace."""
        if not self.file.lower().endswith(".shp"):
            return [self.file]
        stem = self.file[: -len(".shp")]
        return [self.file, *(stem + suffix for suffix in (".shx", ".dbf", ".prj", ".cpg"))]


@dataclass(frozen=True)
class RasterLabels:
    """A raster of class codes.

    Attributes:
        raster: The single-band raster.
        categories: Entries of its layer's style.
    """

    raster: RasterSource
    categories: tuple[Category, ...] = ()


Labels = VectorLabels | RasterLabels


@dataclass(frozen=True)
class MaskSource:
    """The inputs that exclude pixels of an image. It is false if there are none.

    Attributes:
        raster: A mask or quality raster.
        values: The values of `raster` to exclude, as the user typed them. Empty means 0 and nodata.
        buffer: Radius in image pixels by which the excluded values are dilated.
        polygons: The study area, outside which all pixels are excluded.
    """

    raster: RasterSource | None = None
    values: str = ""
    buffer: int = 0
    polygons: VectorLabels | None = None

    def __bool__(self) -> bool:
        return bool(self.raster or self.polygons)


@dataclass(frozen=True)
class LibraryFile:
    """A spectral library, with the field that holds its classes.

    Attributes:
        path: Path of the library.
        field: Name of the class field, or empty to infer it.
        fallback_field: The field to prefer when inferring, if the library has it.
    """

    path: str
    field: str = ""
    fallback_field: str = ""
