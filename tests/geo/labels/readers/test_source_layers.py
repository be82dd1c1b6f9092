"""Reading labels from tables, workbooks, GPS files and archives."""

import zipfile

import pytest
from osgeo import gdal, ogr

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from hsimamba_plugin.geo.labels.readers.vector import read_vector_labels
from support import factories

POINTS = [(15.25, 52.5, "Forêt"), (15.5, 52.125, "Water"), (-15.75, 52.25, "Water")]
FEATURES = [(f"POINT ({x} {y})", {"name": name}) for x, y, name in POINTS]
CSV = "lon,lat,name\n" + "".join(f"{x},{y},{name}\n" for x, y, name in POINTS)


def read_points(path):
    """Return the x, y and class of each feature, after checking the CRS and the ids."""
    labels = read_vector_labels(str(path), "name")
    assert "WGS" in labels.crs
    assert len({feature.id for feature in labels.features}) == len(POINTS)
    return [
        (*ogr.CreateGeometryFromWkb(feature.wkb).GetPoint_2D(), feature.value)
        for feature in labels.features
    ]


def prepend_columns(header, row_template):
    header_line, *lines = CSV.splitlines()
    rows = [f"{row_template.format(number)},{line}\n" for number, line in enumerate(lines, 1)]
    return f"{header},{header_line}\n{''.join(rows)}"


def build_kml_with_one_point_per_container():
    containers = "".join(
        f"<Folder><name>{index}</name><Placemark><name>{name}</name>"
        f"<Point><coordinates>{x},{y}</coordinates></Point></Placemark></Folder>"
        for index, (x, y, name) in enumerate(POINTS)
    )
    return f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{containers}</Document></kml>'


CSV_DIALECTS = {
    "title_and_footnote": "Survey, June\n\n" + CSV + ",,\nSource: field notes,,\n",
    "decimal_commas": "sep=;\n" + CSV.replace(",", ";").replace(".", ","),
    "units_in_header": CSV.replace(",", "|").replace("lon|lat|name", " Longitude (°E) |LAT|Name"),
    "units_row": CSV.replace("\n", "\ndeg,deg,\n", 1).replace("-", "\N{MINUS SIGN}"),
    "row_numbers_named_x_y": prepend_columns("X,Y", "{0},{0}"),
    "ids_with_hash": prepend_columns("id", "#{0}"),
}


@pytest.mark.parametrize("dialect", CSV_DIALECTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_csv_dialects_give_same_points(tmp_path, dialect, encoding):
    (tmp_path / "a.csv").write_text(CSV_DIALECTS[dialect], encoding)
    assert read_points(tmp_path / "a.csv") == POINTS


@pytest.mark.parametrize(
    ("x", "y"), [("500,035", "5,799,965"), ("500.035,0", "5.799.965,0"), ("500 035", "5 799 965")]
)
def test_csv_coordinates_may_have_thousands_separators(tmp_path, x, y):
    (tmp_path / "a.csv").write_text(f"x;y;name\n{x};{y};a\n")
    (feature,) = read_vector_labels(str(tmp_path / "a.csv"), "name").features
    assert ogr.CreateGeometryFromWkb(feature.wkb).GetPoint_2D() == (500035, 5799965)


def test_csv_with_unquoted_decimal_commas_is_rejected(tmp_path):
    (tmp_path / "a.csv").write_text(CSV.replace(".", ","), "utf-8")
    with pytest.raises(UserError, match="Row 2 of a.csv has more cells"):
        read_points(tmp_path / "a.csv")


@pytest.mark.parametrize(("file_name", "driver"), [("a.xlsx", "XLSX"), ("a.ods", "ODS")])
def test_workbook_gives_same_points_as_csv(tmp_path, file_name, driver):
    (tmp_path / "a.csv").write_text(CSV, "utf-8")
    with translate_gdal_errors("test"):
        gdal.VectorTranslate(str(tmp_path / file_name), str(tmp_path / "a.csv"), format=driver)
    assert read_points(tmp_path / file_name) == POINTS


def test_gpx_waypoints_are_read(tmp_path):
    source = factories.write_vector(tmp_path / "a.gpkg", FEATURES, epsg=4326)
    with translate_gdal_errors("test"):
        gdal.VectorTranslate(str(tmp_path / "a.gpx"), source, format="GPX", geometryType="POINT")
    assert read_points(tmp_path / "a.gpx") == POINTS


def test_kml_containers_are_read_as_one_layer(tmp_path):
    kml = build_kml_with_one_point_per_container()
    (tmp_path / "a.kml").write_text(kml, "utf-8")
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("doc.kml", kml)
    assert read_points(tmp_path / "a.kml") == POINTS
    assert read_points(tmp_path / "a.kmz") == POINTS


@pytest.mark.parametrize(("archive_name", "entry_name"), [("a.zip", "r.shp"), ("a.scpx", "r.gpkg")])
def test_zip_archive_is_read_without_macos_metadata(tmp_path, archive_name, entry_name):
    factories.write_vector(tmp_path / entry_name, FEATURES, epsg=4326)
    with zipfile.ZipFile(tmp_path / archive_name, "w") as archive:
        for path in tmp_path.glob("r.*"):
            archive.write(path, f"my labels/{path.name}")
            archive.writestr(f"__MACOSX/my labels/._{path.name}", "x")
    assert read_points(tmp_path / archive_name) == POINTS
