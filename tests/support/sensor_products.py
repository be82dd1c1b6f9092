"""Small synthetic products in each sensor's file layout, with the expected result of an import."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from osgeo import gdal

from support.factories import get_crs_wkt

ENMAP_SCENE_ID = "ENMAP01-____{level}-DT0000001867_20220724T104526Z_008_V010302_20230628T165614Z"
DESIS_SCENE_ID = "DESIS-HSI-{level}-DT1203190212_025-20191203T021128-V0210"
DLR_NODATA = -32768


@dataclass
class SyntheticProduct:
    """A product's files and expected contents. The bands are sorted by wavelength on creation."""

    name: str
    files: list[Path]  # Any of them identifies the product. The first contains the pixels.
    values: np.ndarray  # reflectance, shape (band, row, col), with NaN for nodata
    wavelengths: np.ndarray
    fwhm: np.ndarray
    good_mask: np.ndarray
    bounds: tuple  # west, north, east, south
    epsg: int

    def __post_init__(self):
        order = np.argsort(self.wavelengths)
        self.values = self.values[order]
        self.wavelengths = self.wavelengths[order]
        self.fwhm = self.fwhm[order]
        self.good_mask = self.good_mask[order]

    @property
    def path(self):
        return str(self.files[0])


def make_digital_numbers(band_count, shape, dtype):
    """Return seeded random values from 1 to 8999, shape (band_count, *shape)."""
    return np.random.default_rng(0).integers(1, 9000, (band_count, *shape)).astype(dtype)


def _compute_bounds(west, north, pixel_size, shape):
    height, width = shape
    return west, north, west + pixel_size * width, north - pixel_size * height


def write_zip(path, files):
    """Write `files` into a subdirectory of a zip, with the hidden entries that macOS adds."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, f"scene/{file.name}")
            archive.writestr(f"__MACOSX/scene/._{file.name}", b"\0\5\26\7")
    return str(path)


def write_int16_image(path, values, options=(), nodata=None):
    """Write (band, row, col) `values` on the grid of the EnMAP and DESIS products."""
    band_count, height, width = values.shape
    driver = gdal.GetDriverByName("ENVI" if path.suffix == ".BSQ" else "GTiff")
    dataset = driver.Create(str(path), width, height, band_count, gdal.GDT_Int16, list(options))
    dataset.SetGeoTransform((360000, 30, 0, 5810000, 0, -30))
    dataset.SetProjection(get_crs_wkt(32633))
    if nodata is not None:
        dataset.GetRasterBand(1).SetNoDataValue(nodata)
    dataset.WriteArray(values)


def _make_dlr_product(name, files, stored_values, wavelengths, fwhm, gains, offsets):
    reflectance = stored_values * gains[:, None, None] + offsets[:, None, None]
    values = np.where(stored_values == DLR_NODATA, np.nan, reflectance)
    good_mask = ~np.isnan(values).all(axis=(1, 2))
    bounds = _compute_bounds(360000, 5810000, 30, stored_values.shape[1:])
    return SyntheticProduct(name, files, values, wavelengths, fwhm, good_mask, bounds, 32633)


def write_enmap(directory, shape=(20, 30), level="L2A", image_suffix=".TIF"):
    """Write an EnMAP product whose detectors overlap, and which has one empty band."""
    wavelengths = np.array([418.2, 650.5, 911.6, 993.1, 902.3, 961.9, 1390.5, 2445.3])
    fwhm = np.linspace(6, 11, 8)
    gains = np.linspace(1e-4, 1.1e-4, 8)
    offsets = np.arange(8) / 1e3
    stored_values = make_digital_numbers(8, shape, "i2")
    stored_values[6] = DLR_NODATA
    stored_values[:, 0, :3] = DLR_NODATA

    scene_id = ENMAP_SCENE_ID.format(level=level)
    image_path = directory / f"{scene_id}-SPECTRAL_IMAGE{image_suffix}"
    xml_path = directory / f"{scene_id}-METADATA.XML"
    options = ["INTERLEAVE=BAND"] if image_suffix == ".TIF" else []
    write_int16_image(image_path, stored_values, options, DLR_NODATA)
    write_int16_image(directory / f"{scene_id}-QL_QUALITY_CLOUD.TIF", stored_values[:1])
    band_table = "".join(
        f'<bandID number="{index + 1}">\n'
        f"<wavelengthCenterOfBand>{wavelengths[index]}</wavelengthCenterOfBand>"
        f"<FWHMOfBand>{fwhm[index]}</FWHMOfBand><GainOfBand>{gains[index]}</GainOfBand>"
        f"<OffsetOfBand>{offsets[index]}</OffsetOfBand></bandID>"
        for index in range(8)
    )
    xml_path.write_text(
        f'<?xml version="1.0"?>\n<level_X><base><level>{level}</level></base><specific>'
        f"<bandCharacterisation>{band_table}</bandCharacterisation></specific><product>"
        f"<file><name>{image_path.name}</name></file><smileCorrection><bandID>"
        "<wavelengthCenterOfBand>1</wavelengthCenterOfBand></bandID></smileCorrection>"
        "</product></level_X>"
    )
    files = [image_path, xml_path]
    return _make_dlr_product("EnMAP L2A", files, stored_values, wavelengths, fwhm, gains, offsets)


def write_desis(directory, shape=(20, 30), level="L2A"):
    """Write a DESIS product, with its band table both in an ENVI header and in the XML."""
    wavelengths = np.linspace(402, 999.5, 6)
    fwhm = np.linspace(2.5, 3.5, 6)
    gains = np.full(6, 1e-4)
    offsets = np.zeros(6)
    stored_values = make_digital_numbers(6, shape, "i2")
    stored_values[:, 0, :3] = DLR_NODATA

    scene_id = DESIS_SCENE_ID.format(level=level)
    image_path = directory / f"{scene_id}-SPECTRAL_IMAGE.TIF"
    header_path = directory / f"{scene_id}-SPECTRAL_IMAGE.hdr"
    xml_path = directory / f"{scene_id}-METADATA.xml"
    write_int16_image(image_path, stored_values, ["COMPRESS=DEFLATE", "INTERLEAVE=PIXEL"])
    header_columns = {
        "wavelength": wavelengths,
        "fwhm": fwhm,
        "data gain values": gains,
        "data offset values": offsets,
    }
    header_lines = ["ENVI", "sensor type = DESIS", "wavelength units = Nanometers"]
    for key, column in header_columns.items():
        header_lines.append(f"{key}  = {{\n {', '.join(map(str, column))}}}")
    header_path.write_bytes("\r\n".join(header_lines).encode())
    band_table = "".join(
        f"<band><wavelengthCenterOfBand>{wavelengths[index]}</wavelengthCenterOfBand>"
        f"<wavelengthWidthOfBand>{fwhm[index]}</wavelengthWidthOfBand>"
        f"<gainOfBand>{gains[index]}</gainOfBand>"
        f"<offsetOfBand>{offsets[index]}</offsetOfBand></band>"
        for index in range(6)
    )
    xml_path.write_text(
        f"<hsi_doc><base><level>{level}</level></base><specific>"
        f"<bandCharacterisation>{band_table}</bandCharacterisation></specific></hsi_doc>"
    )
    files = [image_path, header_path, xml_path]
    return _make_dlr_product("DESIS L2A", files, stored_values, wavelengths, fwhm, gains, offsets)


def write_prisma(directory, shape=(20, 30), level="L2D", corners_are_pixel_centres=True):
    """Write a PRISMA product, with descending wavelengths and unused band slots."""
    path = directory / f"PRS_{level}_STD_20201214060713_20201214060717_0001.he5"
    # The wavelength of each slot (0 if unused), and the reflectance range.
    detectors = {
        "Vnir": (np.array([0, 0, 972.6, 700.25, 407], "f4"), 0.01, 0.8),
        "Swir": (np.array([2497, 1600.5, 943.25, 0], "f4"), 0.02, 0.6),
    }
    bounds = _compute_bounds(545007.75, 2501437.5, 30, shape)
    detector_values = []
    detector_wavelengths = []
    with h5py.File(path, "w") as file:
        for detector, (slot_wavelengths, min_value, max_value) in detectors.items():
            is_used = slot_wavelengths > 0
            stored_values = make_digital_numbers(len(slot_wavelengths), shape, "u2") * 7
            stored_values[~is_used] = 0
            stored_values[:, 0, :3] = 0
            stored_values[2, 5, 5:7] = 0, 65535  # dark and saturated, but not nodata
            cube_key = f"HDFEOS/SWATHS/PRS_{level}_HCO/Data Fields/{detector.upper()}_Cube"
            file[cube_key] = stored_values.transpose(1, 0, 2)
            file.attrs[f"List_Cw_{detector}"] = slot_wavelengths
            file.attrs[f"List_Cw_{detector}_Flags"] = is_used.astype("u1")
            file.attrs[f"List_Fwhm_{detector}"] = slot_wavelengths / 100
            file.attrs[f"L2Scale{detector}Min"] = np.float32(min_value)
            file.attrs[f"L2Scale{detector}Max"] = np.float32(max_value)
            reflectance = min_value + stored_values[is_used] * (max_value - min_value) / 65535
            detector_values.append(reflectance)
            detector_wavelengths.append(slot_wavelengths[is_used])
        west, north, east, south = bounds
        inset = 15 if corners_are_pixel_centres else 0
        file.attrs["Product_ULcorner_easting"] = np.float32(west + inset)
        file.attrs["Product_ULcorner_northing"] = np.float32(north - inset)
        file.attrs["Product_LRcorner_easting"] = np.float32(east - inset)
        file.attrs["Product_LRcorner_northing"] = np.float32(south + inset)
        file.attrs["Epsg_Code"] = np.uint32(32642)
    values = np.concatenate(detector_values)
    values[:, 0, :3] = np.nan
    wavelengths = np.concatenate(detector_wavelengths)
    fwhm = wavelengths / 100
    good_mask = np.ones(6, bool)
    return SyntheticProduct(
        "PRISMA L2D", [path], values, wavelengths, fwhm, good_mask, bounds, 32642
    )


def _make_rotated_lookup_table(swath_height, swath_width):
    """Return the 1-based swath row and column of each grid pixel, for a rotation of 37 degrees."""
    size = swath_height + swath_width
    grid_rows, grid_cols = np.mgrid[:size, : size - 2]
    rows = np.round(0.8 * grid_rows + 0.6 * grid_cols - 0.5 * swath_width).astype("i4")
    cols = np.round(0.8 * grid_cols - 0.6 * grid_rows + 0.4 * swath_width).astype("i4")
    in_swath = (rows > 0) & (rows <= swath_height) & (cols > 0) & (cols <= swath_width)
    return np.where(in_swath, rows, 0), np.where(in_swath, cols, 0)


def write_emit(directory, shape=(20, 30), has_band_flags=True, array_name="reflectance"):
    """Write an EMIT swath of the given `shape`, with one bad band and a lookup table."""
    path = directory / "EMIT_L2A_RFL_001_20220827T060753_2223904_013.nc"
    wavelengths = np.linspace(381, 2493, 6, dtype="f4")
    fwhm = wavelengths / 200
    good_mask = np.arange(6) != 3
    stored_values = make_digital_numbers(6, shape, "f4") / 1e4
    stored_values[3] = -0.01
    stored_values[:, 4, 4] = -9999
    rows, cols = _make_rotated_lookup_table(*shape)
    with h5py.File(path, "w") as file:
        file[array_name] = stored_values.transpose(1, 2, 0)
        file[array_name].attrs["_FillValue"] = np.float32([-9999])
        file["location/glt_y"] = rows
        file["location/glt_x"] = cols
        file["sensor_band_parameters/wavelengths"] = wavelengths
        file["sensor_band_parameters/fwhm"] = fwhm
        if has_band_flags:
            file["sensor_band_parameters/good_wavelengths"] = good_mask.astype("f4")
        file.attrs["geotransform"] = [61.64, 0.00054, -0.0, 36.39, -0.0, -0.00054]
        file.attrs["spatial_ref"] = np.bytes_(get_crs_wkt(4326))
    values = stored_values[:, rows - 1, cols - 1]
    values[(values == -9999) | (rows == 0)] = np.nan
    bounds = _compute_bounds(61.64, 36.39, 0.00054, rows.shape)
    return SyntheticProduct("EMIT L2A", [path], values, wavelengths, fwhm, good_mask, bounds, 4326)


def write_neon(directory, shape=(20, 30), rotation=0, band_count=9):
    """Write a NEON reflectance tile that declares its own water vapour ranges."""
    path = directory / "NEON_D17_SJER_DP3_257000_4111000_reflectance.h5"
    wavelengths = np.linspace(400, 2400, band_count)
    fwhm = wavelengths / 300
    good_mask = (abs(wavelengths - 1400) > 50) & (abs(wavelengths - 2150) > 50)
    stored_values = make_digital_numbers(band_count, shape, "i2")
    stored_values[:, 0, :3] = -9999
    with h5py.File(path, "w") as file:
        group = file.create_group("SJER/Reflectance")
        group.attrs["Band_Window_1_Nanometers"] = [1350, 1450]
        group.attrs["Band_Window_2_Nanometers"] = [2100, 2200]
        cube = group.create_dataset(
            "Reflectance_Data", data=stored_values.transpose(1, 2, 0), chunks=True, compression=1
        )
        cube.attrs.update(Scale_Factor=10000.0, Data_Ignore_Value=-9999.0)
        group["Metadata/Spectral_Data/Wavelength"] = wavelengths
        group["Metadata/Spectral_Data/FWHM"] = fwhm
        group["Metadata/Coordinate_System/EPSG Code"] = "32611"
        group["Metadata/Coordinate_System/Map_Info"] = (
            "UTM,  1.000,  1.000,  257000.00,  4112000.0,  1.0000000,  1.0000000,  11,  North,"
            f"  WGS-84,  units=Meters, {rotation}"
        )
    values = np.where(stored_values == -9999, np.float32("nan"), stored_values / np.float32(1e4))
    bounds = _compute_bounds(257000, 4112000, 1, shape)
    return SyntheticProduct(
        "NEON reflectance", [path], values, wavelengths, fwhm, good_mask, bounds, 32611
    )


def write_tanager(
    directory, shape=(20, 30), structure="GRIDS", array_name="surface_reflectance", utm_zone=-33
):
    """Write a Tanager product. A negative `utm_zone` is in the southern hemisphere."""
    path = directory / "20250516_164837_16_4001_ortho_sr_hdf5.h5"
    wavelengths = np.linspace(376, 2499, 7)
    fwhm = wavelengths / 300
    good_mask = np.arange(7) != 4
    stored_values = make_digital_numbers(7, shape, "f4") / 1e4
    stored_values[:, 0, :3] = -9999
    bounds = _compute_bounds(500010, 7200000, 30, shape)
    west, north, east, south = bounds
    with h5py.File(path, "w") as file:
        cube_key = f"HDFEOS/{structure}/HYP/Data Fields/{array_name}"
        cube = file.create_dataset(cube_key, data=stored_values, chunks=True, compression=1)
        cube.attrs.update(wavelengths=wavelengths, fwhm=fwhm, _FillValue=-9999.0)
        cube.attrs["good_wavelengths"] = good_mask.astype("u1")
        struct_metadata = (
            f'GROUP=GridStructure\n\tGROUP=GRID_1\n\t\tGridName="HYP"\n\t\tXDim={shape[1]}\n'
            f"\t\tYDim={shape[0]}\n\t\tUpperLeftPointMtrs=({west:f},{north:f})\n"
            f"\t\tLowerRightMtrs=({east:f},{south:f})\n\t\tProjection=HE5_GCTP_UTM\n"
            f"\t\tZoneCode={utm_zone}\n\tEND_GROUP=GRID_1\nEND_GROUP=GridStructure\nEND\n"
        )
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.array(struct_metadata, "S32000")
    values = np.where(stored_values == -9999, np.nan, stored_values)
    epsg = 32600 + utm_zone if utm_zone > 0 else 32700 - utm_zone
    return SyntheticProduct(
        "Tanager ortho", [path], values, wavelengths, fwhm, good_mask, bounds, epsg
    )


HDF_PRODUCT_WRITERS = (write_prisma, write_emit, write_neon, write_tanager)
PRODUCT_WRITERS = (write_enmap, write_desis, *HDF_PRODUCT_WRITERS)
