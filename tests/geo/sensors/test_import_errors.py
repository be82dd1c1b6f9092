"""A failed import names its cause and the next step, and leaves all files as they were."""

import shutil
import signal
from functools import partial

import h5py
import numpy as np
import pytest
from osgeo import gdal

from hsimamba_plugin.core.errors import Cancelled, UserError
from hsimamba_plugin.core.feedback import SILENT, Feedback
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.sensors.detection import identify_product
from hsimamba_plugin.geo.sensors.geotiff import write_geotiff
from hsimamba_plugin.workflows.import_product import import_product
from support.sensor_products import (
    PRODUCT_WRITERS,
    make_digital_numbers,
    write_desis,
    write_emit,
    write_enmap,
    write_int16_image,
    write_neon,
    write_prisma,
    write_tanager,
    write_zip,
)


@pytest.fixture(scope="module")
def earlier_output_bytes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("earlier")
    import_product(write_enmap(directory).path, str(directory / "earlier.tif"))
    return (directory / "earlier.tif").read_bytes()


@pytest.fixture
def assert_import_fails(tmp_path, earlier_output_bytes):
    """Return a function that imports over an earlier output, and checks that nothing changes."""
    output_path = tmp_path / "earlier.tif"
    output_path.write_bytes(earlier_output_bytes)

    def run_import(input_path, message_pattern, error_type=UserError, feedback=SILENT):
        paths_before = set(tmp_path.rglob("*"))
        with pytest.raises(error_type, match=message_pattern):
            import_product(str(input_path), str(output_path), feedback=feedback)
        assert set(tmp_path.rglob("*")) == paths_before
        assert output_path.read_bytes() == earlier_output_bytes

    return run_import


def truncate_to_half(path):
    with open(path, "r+b") as file:
        file.truncate(file.seek(0, 2) // 2)


@pytest.mark.parametrize(
    ("write_product", "message_pattern"),
    [
        (partial(write_prisma, level="L1"), "a PRISMA L1 product.*L2D"),
        (partial(write_prisma, level="L2B"), "a PRISMA L2B product.*L2D"),
        (partial(write_prisma, level="L2C"), "a PRISMA L2C product.*L2D"),
        (partial(write_enmap, level="L1C"), "L1C product of EnMAP.*L2A"),
        (partial(write_enmap, level="L1B", image_suffix="_VNIR.TIF"), "L1B product of EnMAP.*L2A"),
        (partial(write_desis, level="L1B"), "L1B product of DESIS.*L2A"),
        (partial(write_emit, array_name="radiance"), "EMIT L1B RAD.*EMIT_L2A_RFL"),
        (partial(write_emit, array_name="reflectance_uncertainty"), "RFLUNCERT.*EMIT_L2A_RFL"),
        (partial(write_tanager, structure="SWATHS"), "swath.*ortho"),
        (partial(write_neon, rotation=12), "rotated.*tiles"),
    ],
)
def test_import_rejects_unsupported_level(
    write_product, message_pattern, tmp_path, assert_import_fails
):
    assert_import_fails(write_product(tmp_path).path, message_pattern)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_type", "expected_name"), [("OBS", "EMIT L1B OBS"), ("MASK", "EMIT L2A MASK")]
)
def test_import_rejects_real_emit_ancillary_file(
    file_type, expected_name, data, assert_import_fails
):
    path = next((data / "formats/emit_no_cube").glob(f"*{file_type}*"))
    assert identify_product(str(path)) == expected_name
    assert_import_fails(path, f"{expected_name}.*EMIT_L2A_RFL")


@pytest.mark.parametrize("write_product", [write_enmap, write_desis])
def test_import_names_missing_metadata_file(write_product, tmp_path, assert_import_fails):
    product = write_product(tmp_path)
    for path in product.files[1:]:
        path.unlink()
    assert_import_fails(product.path, "METADATA.XML file is missing")


@pytest.mark.parametrize("write_product", [write_enmap, write_desis])
def test_import_names_missing_image_file(write_product, tmp_path, assert_import_fails):
    product = write_product(tmp_path)
    product.files[0].unlink()
    assert_import_fails(product.files[1], "SPECTRAL_IMAGE file is missing")


@pytest.mark.parametrize(
    "write_product", [*PRODUCT_WRITERS, partial(write_enmap, image_suffix=".BSQ")]
)
def test_import_rejects_truncated_files(write_product, tmp_path, assert_import_fails):
    product = write_product(tmp_path)
    zip_path = write_zip(tmp_path / "product.zip", product.files)
    for path in (zip_path, *product.files[1:2]):
        backup_path = shutil.copy(path, tmp_path / "backup")
        truncate_to_half(path)
        assert_import_fails(path, "(?i)download")
        shutil.move(backup_path, path)
    truncate_to_half(product.path)
    identify_product(product.path)  # It must not raise.
    assert_import_fails(product.path, "(?i)download")


def test_import_names_missing_hdf5_driver(tmp_path, assert_import_fails, monkeypatch):
    product = write_neon(tmp_path)
    get_driver = gdal.GetDriverByName
    monkeypatch.setattr(
        gdal, "GetDriverByName", lambda name: None if name == "HDF5" else get_driver(name)
    )
    assert_import_fails(product.path, "no driver.*gdal-hdf5")


def test_import_rejects_corrupt_chunk(tmp_path, assert_import_fails):
    product = write_neon(tmp_path)
    with h5py.File(product.path, "a") as file:
        file["SJER/Reflectance/Reflectance_Data"].id.write_direct_chunk((0, 0, 0), b"corrupt")
    assert_import_fails(product.path, "pixels cannot be read")


@pytest.mark.parametrize(
    ("attribute_name", "value", "message_pattern"),
    [
        ("List_Cw_Vnir", [500.0, 600.0], "2 wavelengths for 5 bands"),
        ("L2ScaleSwirMax", np.nan, "gains are not all finite"),
        ("Product_LRcorner_easting", 0.0, "corners do not match"),
        ("Epsg_Code", "unknown", "metadata cannot be read"),
        ("Epsg_Code", None, "has no /Epsg_Code"),
    ],
)
def test_import_rejects_invalid_metadata(
    attribute_name, value, message_pattern, tmp_path, assert_import_fails
):
    product = write_prisma(tmp_path)
    with h5py.File(product.path, "a") as file:
        del file.attrs[attribute_name]
        if value is not None:
            file.attrs[attribute_name] = value
    assert_import_fails(product.path, message_pattern)


def test_import_rejects_lookup_table_outside_swath(tmp_path, assert_import_fails):
    product = write_emit(tmp_path)
    with h5py.File(product.path, "a") as file:
        file["location/glt_x"][0, 0] = 31
    assert_import_fails(product.path, "lookup table does not match")


def test_import_rejects_files_that_are_not_products(tmp_path, assert_import_fails):
    write_enmap(tmp_path)
    write_int16_image(tmp_path / "plain.tif", make_digital_numbers(3, (4, 4), "i2"))
    (tmp_path / "notes.xml").write_text("<notes/>")
    (tmp_path / "order.tar.gz").write_bytes(b"\x1f\x8b\x08\0")
    (tmp_path / "empty.h5").touch()
    h5py.File(tmp_path / "other.h5", "w").close()
    write_zip(tmp_path / "plain.zip", [tmp_path / "plain.tif"])
    patterns_by_filename = {
        "plain.tif": "known product",
        "notes.xml": "known product",
        "other.h5": "known product",
        "plain.zip": "known product",
        next(tmp_path.glob("*CLOUD.TIF")).name: "known product",
        "order.tar.gz": "cannot be extracted",
        "empty.h5": "empty or unreadable",
        "absent.h5": "is missing",
        "": "is a directory",
    }
    for filename, message_pattern in patterns_by_filename.items():
        assert identify_product(str(tmp_path / filename)) is None
        assert_import_fails(tmp_path / filename, message_pattern)


@pytest.mark.slow
def test_identify_product_ignores_real_images_that_need_no_import(data):
    paths = [*data.glob("potsdam/*"), *data.glob("berlin_hymap/*"), *data.glob("formats/*/*")]
    assert {path.suffix for path in paths if identify_product(str(path))} == {".h5", ".nc"}


def test_import_rejects_zip_with_two_products(tmp_path, assert_import_fails):
    paths = write_enmap(tmp_path).files + write_prisma(tmp_path).files
    assert_import_fails(write_zip(tmp_path / "two.zip", paths), "2 products")


def test_import_rejects_earlier_import_named_like_its_source(tmp_path, assert_import_fails):
    product = write_enmap(tmp_path)
    output_path = str(product.files[0].with_suffix(".tiff"))
    import_product(product.path, output_path)
    assert identify_product(output_path) is None
    assert_import_fails(output_path, "already has wavelengths")


def test_import_does_not_overwrite_source_image(tmp_path):
    product = write_enmap(tmp_path)
    with pytest.raises(UserError, match="not an imported image"):
        import_product(str(product.files[1]), product.path)


def test_import_rejects_output_that_is_not_geotiff(tmp_path):
    output_path = str(tmp_path / "image.vrt")
    with pytest.raises(UserError, match="GeoTIFF") as caught:
        import_product(write_enmap(tmp_path).path, output_path)
    assert caught.value.options == {"output": output_path}


@pytest.mark.parametrize("write_product", PRODUCT_WRITERS)
def test_import_leaves_no_files_when_cancelled(
    write_product, tmp_path, assert_import_fails, monkeypatch
):
    # Small reads make the cancellation arrive while the output is incomplete.
    monkeypatch.setattr(
        "hsimamba_plugin.workflows.import_product.write_geotiff",
        partial(write_geotiff, max_read_bytes=1000),
    )
    fractions = [0]
    feedback = Feedback()
    feedback.show = lambda fraction, text: fractions.append(fraction)
    feedback.cancelled = lambda: fractions[-1] > 0.4
    assert_import_fails(write_product(tmp_path, (60, 70)).path, None, Cancelled, feedback)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("write_product", [write_enmap, write_emit])
def test_import_reports_full_disk_at_any_file_size(write_product, tmp_path, assert_import_fails):
    resource = pytest.importorskip("resource")
    product = write_product(tmp_path)
    import_product(product.path, str(tmp_path / "complete.tif"))
    output_size = (tmp_path / "complete.tif").stat().st_size
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN  # Python ignores it by default.
    for max_file_size in (*range(0, output_size, output_size // 12), output_size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, hard_limit))
        try:
            assert_import_fails(product.path, "Cannot write")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


@pytest.mark.parametrize("write_product", PRODUCT_WRITERS)
def test_cube_recommends_import_for_raw_product(write_product, tmp_path):
    for path in write_product(tmp_path).files:
        with pytest.raises(UserError, match="(?i)import"):
            Cube(RasterSource(str(path)))
