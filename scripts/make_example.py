"""Make the example scene and its polygons from the copy of Indian Pines in tensorly."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr, osr
from scipy import ndimage
from tensorly.datasets import load_indian_pines

OUTPUT_DIRECTORY = Path(__file__).resolve().parent.parent / "resources" / "example"
FILE_NAMES = ("indian_pines.tif", "indian_pines_labels.gpkg", "indian_pines.qml", "CREDITS.txt")
CLASSES = [
    ("Alfalfa", "#b2df8a"),
    ("Corn, no till", "#e6550d"),
    ("Corn, minimum till", "#fd8d3c"),
    ("Corn", "#ffd92f"),
    ("Grass and pasture", "#74c476"),
    ("Grass and trees", "#31a354"),
    ("Mown pasture", "#66c2a5"),
    ("Windrowed hay", "#d8b365"),
    ("Oats", "#e7298a"),
    ("Soybean, no till", "#3182bd"),
    ("Soybean, minimum till", "#9ecae1"),
    ("Soybean, clean till", "#756bb1"),
    ("Wheat", "#f6e8c3"),
    ("Woods", "#00592a"),
    ("Buildings, grass, trees and drives", "#8c510a"),
    ("Stone and steel towers", "#737373"),
]
# The scene has no georeference: this grid has its pixel size, and lies near its site.
EPSG = 32616
TRANSFORM = (499000, 20, 0, 4482000, 0, -20)
BLOCK_SIZE = 5  # pixels
TRAINING_FRACTION = 0.2
CREDITS = """\
Indian Pines: {reference}
{licence}

Taken from the tensorly package, which holds the usual 200 bands and the ground truth.
Changes: a nominal UTM grid was added, and the ground truth was split and traced as polygons.
"""


def split_labels(truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a fifth of each field's blocks for training, and non-adjacent labels to validate."""
    rng = np.random.default_rng(0)
    rows, cols = np.indices(truth.shape)
    block_ids = rows // BLOCK_SIZE * truth.shape[1] + cols // BLOCK_SIZE
    train_mask = np.zeros(truth.shape, bool)
    for code in range(1, len(CLASSES) + 1):
        field_ids, field_count = ndimage.label(truth == code)
        for field_id in range(1, field_count + 1):
            in_field = field_ids == field_id
            field_blocks, pixel_counts = np.unique(block_ids[in_field], return_counts=True)
            block_count = max(1, round(TRAINING_FRACTION * in_field.sum() / pixel_counts.max()))
            large_blocks = field_blocks[pixel_counts >= 0.6 * pixel_counts.max()]
            selected_blocks = rng.choice(large_blocks, block_count, replace=False)
            train_mask |= in_field & np.isin(block_ids, selected_blocks)
    excluded = ndimage.binary_dilation(train_mask, np.ones((3, 3)))
    return truth * train_mask, truth * ~excluded


def create_raster(
    driver: str,
    path: Path | str,
    pixels: np.ndarray,
    crs: osr.SpatialReference,
    options: tuple[str, ...] = (),
) -> gdal.Dataset:
    """Return a uint16 dataset of `pixels`, shape (band, row, col), on the example's grid."""
    band_count, height, width = pixels.shape
    dataset = gdal.GetDriverByName(driver).Create(
        str(path), width, height, band_count, gdal.GDT_UInt16, list(options)
    )
    dataset.SetGeoTransform(TRANSFORM)
    dataset.SetSpatialRef(crs)
    for band_number, band_values in enumerate(pixels, 1):
        dataset.GetRasterBand(band_number).WriteArray(band_values.astype("uint16"))
    return dataset


def write_image(
    path: Path, cube: np.ndarray, wavelengths: list[float], crs: osr.SpatialReference
) -> None:
    """Write `cube`, shape (row, col, band), as a GeoTIFF with `wavelengths` in nanometres."""
    options = ("COMPRESS=DEFLATE", "PREDICTOR=2")
    dataset = create_raster("GTiff", path, cube.transpose(2, 0, 1), crs, options)
    for band_number, wavelength in enumerate(wavelengths, 1):
        band = dataset.GetRasterBand(band_number)
        band.SetDescription(f"{wavelength} nm")
        band.SetMetadata({"wavelength": str(wavelength), "wavelength_units": "Nanometers"})


def build_image_style(cube: np.ndarray, wavelengths: list[float]) -> str:
    """Return a true-colour QML style, stretched between each band's 2nd and 98th percentiles."""
    band_attributes = ""
    stretches = ""
    for channel, wavelength in {"red": 650, "green": 550, "blue": 470}.items():
        band_index = np.abs(np.array(wavelengths) - wavelength).argmin()
        low, high = np.percentile(cube[..., band_index], [2, 98])
        band_attributes += f' {channel}Band="{band_index + 1}"'
        stretches += (
            f"<{channel}ContrastEnhancement><minValue>{low}</minValue><maxValue>{high}</maxValue>"
            f"<algorithm>StretchToMinimumMaximum</algorithm></{channel}ContrastEnhancement>"
        )
    return (
        '<qgis version="3.22.0" styleCategories="Symbology"><pipe>'
        f'<rasterrenderer type="multibandcolor" opacity="1" alphaBand="-1"{band_attributes}>'
        f"{stretches}</rasterrenderer></pipe></qgis>"
    )


def build_label_style(fill_style: str) -> str:
    """Return a QML style that is categorized on the field "code", with the given `fill_style`."""
    categories = ""
    symbols = ""
    for code, (name, color) in enumerate(CLASSES, 1):
        categories += f'<category value="{code}" label="{name}" symbol="{code}" render="true"/>'
        options = {
            "color": color,
            "style": fill_style,
            "outline_color": color,
            "outline_width": 0.4,
        }
        symbols += (
            f'<symbol type="fill" name="{code}"><layer class="SimpleFill"><Option type="Map">'
        )
        for key, value in options.items():
            symbols += f'<Option type="QString" name="{key}" value="{value}"/>'
        symbols += "</Option></layer></symbol>"
    return (
        '<qgis version="3.22.0" styleCategories="Symbology">'
        '<renderer-v2 type="categorizedSymbol" attr="code">'
        f"<categories>{categories}</categories><symbols>{symbols}</symbols></renderer-v2></qgis>"
    )


def write_labels(path: Path, truth: np.ndarray, crs: osr.SpatialReference) -> None:
    """Write the styled polygon layers "training" and "validation" of `truth` to a GeoPackage."""
    # The GDAL of QGIS 3.22 warns about later GeoPackage versions.
    geopackage = ogr.GetDriverByName("GPKG").CreateDataSource(str(path), ["VERSION=1.2"])
    fill_styles = {"training": "solid", "validation": "no"}
    for layer_name, labels in zip(fill_styles, split_labels(truth), strict=True):
        layer = geopackage.CreateLayer(layer_name, crs, ogr.wkbPolygon)
        layer.CreateField(ogr.FieldDefn("code", ogr.OFTInteger))
        layer.CreateField(ogr.FieldDefn("name", ogr.OFTString))
        label_raster = create_raster("MEM", "", labels[None], crs)
        geopackage.StartTransaction()
        gdal.Polygonize(label_raster.GetRasterBand(1), label_raster.GetRasterBand(1), layer, 0)
        for feature in list(layer):
            feature["name"] = CLASSES[feature["code"] - 1][0]
            layer.SetFeature(feature)
        geopackage.CommitTransaction()
    write_default_styles(geopackage, fill_styles)


def write_default_styles(geopackage: ogr.DataSource, fill_styles: dict[str, str]) -> None:
    """Create the table from which QGIS loads default styles, with one row per layer name."""
    table = geopackage.CreateLayer("layer_styles", geom_type=ogr.wkbNone)
    text_columns = [
        *("f_table_catalog", "f_table_schema", "f_table_name", "f_geometry_column"),
        *("styleName", "styleQML", "styleSLD", "description", "owner", "ui"),
    ]
    for column in text_columns:
        table.CreateField(ogr.FieldDefn(column, ogr.OFTString))
    table.CreateField(ogr.FieldDefn("useAsDefault", ogr.OFTInteger))
    table.CreateField(ogr.FieldDefn("update_time", ogr.OFTDateTime))
    for layer_name, fill_style in fill_styles.items():
        row = ogr.Feature(table.GetLayerDefn())
        row["f_table_catalog"] = ""
        row["f_table_schema"] = ""
        row["f_table_name"] = layer_name
        row["f_geometry_column"] = "geom"
        row["styleName"] = layer_name
        row["styleQML"] = build_label_style(fill_style)
        row["useAsDefault"] = 1
        table.CreateFeature(row)


def main() -> None:
    """Replace the files in resources/example."""
    gdal.UseExceptions()
    ogr.UseExceptions()
    scene = load_indian_pines()
    truth, wavelengths = scene.ticks
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(EPSG)
    with tempfile.TemporaryDirectory() as directory:
        image, labels, image_style, credits = (Path(directory, name) for name in FILE_NAMES)
        write_image(image, scene.tensor, wavelengths, crs)
        write_labels(labels, truth, crs)
        image_style.write_text(build_image_style(scene.tensor, wavelengths))
        credits_text = CREDITS.format(reference=scene.reference, licence=scene.LICENCE)
        credits.write_text(credits_text, encoding="utf-8")
        for name in FILE_NAMES:
            shutil.copyfile(Path(directory, name), OUTPUT_DIRECTORY / name)


if __name__ == "__main__":
    main()
