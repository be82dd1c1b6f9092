"""Factories of small rasters, vector files and labels."""

from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array, ogr, osr

from hsimamba_plugin.core.sources import Feature, VectorLabels
from hsimamba_plugin.geo.grid.grid import Grid
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors

TRANSFORM = (500000.0, 10.0, 0.0, 5800000.0, 0.0, -10.0)
EPSG = 32633


@translate_gdal_errors("Test factory")
def get_crs_wkt(epsg=EPSG):
    """Return the WKT of an EPSG code, or an empty string for None."""
    if epsg is None:
        return ""
    reference = osr.SpatialReference()
    reference.ImportFromEPSG(epsg)
    return reference.ExportToWkt()


def make_grid(height=20, width=20, transform=TRANSFORM, epsg=EPSG):
    return Grid(height, width, transform, get_crs_wkt(epsg))


@translate_gdal_errors("Test factory")
def write_raster(
    path,
    array,
    *,
    transform=TRANSFORM,
    epsg=EPSG,
    nodata=None,
    wavelengths=None,
    fwhm=None,
    bbl=None,
    scale=None,
    driver="GTiff",
    options=(),
):
    """Write an array of shape (band, row, col) or (row, col), and return the path as a string."""
    array = np.asarray(array)
    array = array.astype(np.int32) if array.dtype == np.int64 else array
    array = array[None] if array.ndim == 2 else array
    data_type = gdal_array.NumericTypeCodeToGDALTypeCode(array.dtype)
    dataset = gdal.GetDriverByName(driver).Create(
        str(path), array.shape[2], array.shape[1], len(array), data_type, list(options)
    )
    if transform:
        dataset.SetGeoTransform(transform)
    if epsg:
        dataset.SetProjection(get_crs_wkt(epsg))
    for index in range(len(array)):
        band = dataset.GetRasterBand(index + 1)
        if nodata is not None:
            band.SetNoDataValue(float(nodata))
        if scale is not None:
            band.SetScale(scale)
        for key, values in (("wavelength", wavelengths), ("fwhm", fwhm), ("bbl", bbl)):
            if values is not None:
                band.SetMetadataItem(key, str(float(values[index])))
    dataset.WriteRaster(0, 0, array.shape[2], array.shape[1], array.tobytes())
    dataset.FlushCache()
    return str(path)


def write_envi(path, array, interleave="bsq", **header):
    """Write an array of shape (band, row, col) as ENVI. Keywords become header entries."""
    path = Path(path)
    order = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}[interleave]
    path.write_bytes(array.transpose(order).tobytes())
    items = {
        "samples": array.shape[2],
        "lines": array.shape[1],
        "bands": len(array),
        "data_type": {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12}[array.dtype.str[1:]],
        "interleave": interleave,
        "byte_order": int(array.dtype.str[0] == ">"),
        "map_info": ["UTM", 1, 1, TRANSFORM[0], TRANSFORM[3], 10, 10, 33, "North", "WGS-84"],
        **header,
    }
    lines = ["ENVI"]
    for key, value in items.items():
        text = value if np.isscalar(value) else "{" + ",\n".join(map(str, value)) + "}"
        lines.append(f"{key.replace('_', ' ')} = {text}")
    path.with_suffix(".hdr").write_text("\n".join(lines) + "\n")
    return str(path)


@translate_gdal_errors("Test factory")
def read_raster(path):
    """Return all values, with shape (row, col) for one band and (band, row, col) otherwise."""
    dataset = gdal.Open(str(path))
    return dataset.ReadAsArray()


def make_striped_scene(height=40, width=40, bands=20, classes=3, noise=30, seed=0):
    """Return a uint16 cube of trivially separable vertical stripes, and their codes from 1."""
    truth = np.tile(np.arange(width) * classes // width + 1, (height, 1)).astype(np.uint8)
    position = np.linspace(0, 1, bands)[:, None]
    spectra = 3000 + 1500 * np.sin(position * (3 + np.arange(classes)) + np.arange(classes))
    pixel_noise = np.random.default_rng(seed).normal(0, noise, (bands, height, width))
    return (spectra[:, truth - 1] + pixel_noise).clip(1).astype(np.uint16), truth


def make_scene(height=40, width=40, bands=20, classes=3, noise=12, seed=0):
    """Return a uint16 cube with one jagged vertical stripe per class, and their codes from 1.

    The classes differ only in one narrow absorption feature each, under much larger variation of
    brightness and slope. A nearest-mean classifier fails, as does a network that is undertrained or
    receives shifted bands. The jagged edges reveal a map that is flipped, shifted or blurred.
    """
    rng = np.random.default_rng(seed)
    row_offsets = np.array([0, 0, 0, 1, 1, 1, 1, -1, -1, -1, 0])[np.arange(height) % 11, None]
    shifted_cols = (np.arange(width) + row_offsets).clip(0, width - 1)
    truth = (shifted_cols * classes // width + 1).astype(np.uint8)
    position = np.linspace(0, 1, bands)[:, None, None]
    distance = (position - (truth - 0.5) / classes) / max(0.06, 0.6 / bands)
    absorption = 1 - 0.1 * np.exp(-(distance**2))
    brightness, slope, curvature = rng.uniform(-1, 1, (3, height, width))
    continuum = 1 + 0.3 * slope * (position - 0.5) + 0.08 * curvature * np.cos(2 * np.pi * position)
    cube = 3000 * (1 + 0.3 * brightness) * continuum * absorption
    return (cube + rng.normal(0, noise, cube.shape)).clip(1).astype(np.uint16), truth


def format_coordinates(row, col, transform=TRANSFORM):
    """Return the map coordinates of a fractional row and column, as they appear in WKT."""
    x, y = gdal.ApplyGeoTransform(transform, float(col), float(row))
    return f"{x!r} {y!r}"


def make_box_wkt(row, col, height, width, transform=TRANSFORM):
    """Return the WKT polygon that outlines a window of pixels."""
    corner_offsets = [(0, 0), (0, width), (height, width), (height, 0), (0, 0)]
    vertices = [
        format_coordinates(row + row_offset, col + col_offset, transform)
        for row_offset, col_offset in corner_offsets
    ]
    return f"POLYGON (({', '.join(vertices)}))"


def make_point_wkt(row, col, transform=TRANSFORM):
    """Return the WKT point at the centre of a pixel."""
    return f"POINT ({format_coordinates(row + 0.5, col + 0.5, transform)})"


@translate_gdal_errors("Test factory")
def make_vector_labels(features, epsg=EPSG, categories=()):
    """Return in-memory labels from tuples of (WKT or None, value) or (WKT, value, name)."""
    label_features = []
    for feature_id, (wkt, *attributes) in enumerate(features, 1):
        wkb = bytes(ogr.CreateGeometryFromWkt(wkt).ExportToIsoWkb()) if wkt else b""
        label_features.append(Feature(feature_id, wkb, *attributes))
    return VectorLabels(label_features, get_crs_wkt(epsg), "labels", "class", tuple(categories))


@translate_gdal_errors("Test factory")
def write_vector(path, features, *, epsg=EPSG, layer="labels"):
    """Write (WKT, {field: value}) features, as an additional layer if the file exists."""
    driver = {".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".geojson": "GeoJSON"}[Path(path).suffix]
    if Path(path).exists():
        dataset = ogr.Open(str(path), 1)
    else:
        dataset = ogr.GetDriverByName(driver).CreateDataSource(str(path))
    crs = osr.SpatialReference(get_crs_wkt(epsg)) if epsg else None
    if crs:
        crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    options = ["ENCODING=UTF-8"] if driver == "ESRI Shapefile" else []
    table = dataset.CreateLayer(layer, crs, options=options)
    ogr_types = {int: ogr.OFTInteger, float: ogr.OFTReal, str: ogr.OFTString}
    field_types = {
        name: ogr_types[type(value)]
        for _, attributes in features
        for name, value in attributes.items()
        if value is not None
    }
    for name, field_type in field_types.items():
        table.CreateField(ogr.FieldDefn(name, field_type))
    table.StartTransaction()
    for wkt, attributes in features:
        feature = ogr.Feature(table.GetLayerDefn())
        if wkt:
            feature.SetGeometry(ogr.CreateGeometryFromWkt(wkt))
        for name, value in attributes.items():
            if value is not None:
                feature.SetField(name, value)
        table.CreateFeature(feature)
    table.CommitTransaction()
    dataset.FlushCache()
    return str(path)
