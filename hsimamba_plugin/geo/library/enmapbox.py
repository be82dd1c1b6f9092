"""The EnMAP-Box library format: a vector layer that stores each spectrum as JSON in a field."""

import json
import re
from itertools import islice

import numpy as np
from osgeo import gdal, ogr

from ...core.errors import UserError
from ...core.redaction import redact_path
from ..io.gdal_context import list_vector_layers, translate_gdal_errors
from ..io.tables import decode_legacy_text
from .profiles import SpectralLibrary, SpectralProfile, to_nanometres

_DEFAULT_PROFILE_FIELD = "profiles"
_PROBED_FEATURE_COUNT = 20  # features that are parsed to find the field of spectra
_NON_WAVELENGTH_UNIT_PATTERN = re.compile("index|band|number|date")


def is_enmapbox_library(path: str) -> bool:
    """Return whether `path` is a readable vector file with a field of spectra."""
    try:
        with translate_gdal_errors(f"Cannot read {path}"):
            dataset = gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
            return any(_find_profile_field(layer) for layer in list_vector_layers(dataset))
    except UserError:
        return False


def read_enmapbox_library(source: str) -> SpectralLibrary:
    """Read a library, skipping features that have no spectrum.

    Args:
        source: Path of a vector file, optionally followed by `|layername=NAME`.

    Raises:
        UserError: The file is unreadable, or `source` does not identify one layer of spectra.
    """
    path, _, layer_name = source.partition("|layername=")
    with translate_gdal_errors(f"Cannot read the library {path}"):
        dataset = gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
        layers = [
            layer
            for layer in list_vector_layers(dataset)
            if layer_name in ("", layer.GetName()) and _find_profile_field(layer)
        ]
        if len(layers) != 1:
            raise UserError(
                f"{redact_path(path)} has {len(layers)} layers of spectra. Select a library of "
                "EnMAP-Box 3.12 or later. If it has several layers, select one as "
                "FILE|layername=NAME."
            )
        layer = layers[0]
        profile_field = _find_profile_field(layer)
        field_names = [
            definition.GetName()
            for definition in layer.schema
            if definition.GetType() != ogr.OFTBinary and definition.GetName() != profile_field
        ]
        field_names.sort(key=lambda name: name.lower() != "name")  # The names come first.

        profiles = []
        fields: dict[str, list] = {name: [] for name in field_names}
        for feature in layer:
            if profile := _parse_profile(feature, profile_field):
                profiles.append(profile)
                for name, column in fields.items():
                    column.append(decode_legacy_text(feature[name]))
    return SpectralLibrary(profiles, fields, [path])


def _find_profile_field(layer: ogr.Layer) -> str:
    """Return the name of the field that contains spectra, or an empty string."""
    field_names = [
        definition.GetName()
        for definition in layer.schema
        if definition.GetType() in (ogr.OFTBinary, ogr.OFTString)
    ]
    field_names.sort(key=lambda name: name != _DEFAULT_PROFILE_FIELD)
    features = list(islice(layer, _PROBED_FEATURE_COUNT))
    layer.ResetReading()
    for name in field_names:
        if any(_parse_profile(feature, name) for feature in features):
            return name
    return ""


def _parse_profile(feature: ogr.Feature, field_name: str) -> SpectralProfile | None:
    if feature.GetFieldType(field_name) == ogr.OFTBinary:
        text = bytes(feature.GetFieldAsBinary(field_name) or b"")
    else:
        text = feature.GetFieldAsString(field_name)
    try:
        record = json.loads(text)
        values = np.array(record["y"], float)
        good_flags = np.array(record.get("bbl") or np.ones(len(values)))
        values[good_flags == 0] = np.nan
        x_values = np.array(record["x"], float).reshape(values.shape) if record.get("x") else None
    except (ValueError, LookupError, TypeError):
        return None
    if x_values is None or _NON_WAVELENGTH_UNIT_PATTERN.search(str(record.get("xUnit")).lower()):
        return SpectralProfile(values, None)
    return SpectralProfile(values, to_nanometres(x_values))


def write_enmapbox_library(library: SpectralLibrary, path: str) -> None:
    """Write `library` to a new GeoPackage at `path`, as features without geometry."""
    with translate_gdal_errors("Cannot write the library"):
        dataset = gdal.GetDriverByName("GPKG").Create(path, 0, 0, 0, gdal.GDT_Unknown)
        layer = dataset.CreateLayer("library", None, ogr.wkbPoint)
        for name, column in library.fields.items():
            field_type = ogr.OFTInteger64 if isinstance(column[0], int) else ogr.OFTString
            layer.CreateField(ogr.FieldDefn(name, field_type))
        profile_definition = ogr.FieldDefn(_DEFAULT_PROFILE_FIELD, ogr.OFTString)
        profile_definition.SetSubType(ogr.OFSTJSON)
        # EnMAP-Box identifies the field by this comment, which needs GDAL 3.7.
        if hasattr(profile_definition, "SetComment"):
            profile_definition.SetComment("Spectral Profile Field")
        layer.CreateField(profile_definition)

        layer.StartTransaction()
        for index, profile in enumerate(library.profiles):
            feature = ogr.Feature(layer.GetLayerDefn())
            for name, column in library.fields.items():
                feature[name] = column[index]
            feature[_DEFAULT_PROFILE_FIELD] = _serialize_profile(profile)
            layer.CreateFeature(feature)
        layer.CommitTransaction()
        dataset.FlushCache()


def _serialize_profile(profile: SpectralProfile) -> str:
    record: dict[str, object] = {"y": profile.values.tolist()}
    if profile.wavelengths is not None:
        record |= {"x": profile.wavelengths.tolist(), "xUnit": "Nanometers"}
    return json.dumps(record)
