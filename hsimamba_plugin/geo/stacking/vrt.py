"""Writing a stack as a virtual raster (VRT)."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree  # nosec B405

import numpy as np
from osgeo import gdal

from ...core.sources import RasterSource
from ..grid.footprint import reproject_pixels
from ..grid.georeference import create_transformation, write_grid
from ..grid.grid import Grid
from ..io.gdal_context import translate_gdal_errors
from ..io.open import open_raster
from ..io.roles import AUXILIARY_BAND_KEY, STACK_KEY
from .band import StackBand
from .common_grid import StackInput

_NODATA = -9999
_MAX_ROTATION_PIXELS = 1e-3  # displacement of the grid's corners that still counts as aligned

_Rectangle = tuple[float, float, float, float]  # column, row, width and height, in pixels


@translate_gdal_errors("Cannot write the stack")
def write_stack(
    bands: Sequence[StackBand],
    inputs: Mapping[RasterSource, StackInput],
    grid: Grid,
    staged_path: str,
    final_path: str,
) -> None:
    """Write the VRT of a stack, and a warped VRT for each input that needs reprojection.

    Args:
        bands: The stack's bands, in order.
        inputs: The description of each raster that `bands` refer to.
        grid: The stack's grid.
        staged_path: The file to create. Warped VRTs are created in the same directory.
        final_path: The absolute path that the file will be moved to. References are relative to it.
    """
    root = _create_vrt_element(bands, grid)
    band_elements = root.findall("VRTRasterBand")
    full_rectangle = (0, 0, grid.width, grid.height)
    for input_number, (raster, stack_input) in enumerate(inputs.items(), 1):
        band_indices = [index for index, band in enumerate(bands) if band.raster == raster]
        first_band = bands[band_indices[0]]
        dataset = open_raster(raster.path)
        source_path = os.path.abspath(raster.path) if os.path.exists(raster.path) else raster.path
        resampling = _select_resampling(stack_input.grid, grid, first_band.is_auxiliary)
        source_rectangle = _find_source_rectangle(stack_input.grid, grid)
        if source_rectangle is None:
            warped_path = Path(staged_path).with_suffix(f".warped{input_number}.vrt")
            nodata = _get_source_nodata(dataset, first_band)
            warped_root = _create_warped_element(
                source_path, stack_input.grid, grid, resampling, nodata
            )
            for element in warped_root.iter("SourceDataset"):
                _set_source_path(element, source_path, final_path)
            ElementTree.ElementTree(warped_root).write(warped_path, "utf-8")
            source_path = str(Path(final_path).with_name(warped_path.name))

        for index in band_indices:
            band = bands[index]
            nodata = _NODATA if source_rectangle is None else _get_source_nodata(dataset, band)
            _add_child(band_elements[index], "NoDataValue", _select_output_nodata(band, nodata))
            source = _add_child(band_elements[index], "ComplexSource", resampling=resampling)
            _set_source_path(_add_child(source, "SourceFilename"), source_path, final_path)
            _add_child(source, "SourceBand", band.band_number)
            _add_rectangle(source, "SrcRect", source_rectangle or full_rectangle)
            _add_rectangle(source, "DstRect", full_rectangle)
            if nodata is not None:
                _add_child(source, "NODATA", repr(nodata))
            elif dataset.GetRasterBand(band.band_number).GetMaskFlags() & gdal.GMF_PER_DATASET:
                _add_child(source, "UseMaskBand", "true")
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(staged_path, "utf-8")


def _create_vrt_element(bands: Sequence[StackBand], grid: Grid) -> ElementTree.Element:
    """Return the XML of a VRT that has the grid and the band metadata, but no sources yet."""
    dataset = gdal.GetDriverByName("VRT").Create("", grid.width, grid.height, 0)
    write_grid(dataset, grid)
    dataset.SetMetadataItem(STACK_KEY, "YES")
    for band_number, band in enumerate(bands, 1):
        dataset.AddBand(gdal.GDT_Float32)
        _write_band_metadata(dataset.GetRasterBand(band_number), band)
    return _parse_vrt(dataset)


def _write_band_metadata(gdal_band: gdal.Band, band: StackBand) -> None:
    gdal_band.SetDescription(band.name)
    gdal_band.SetScale(band.scale)
    gdal_band.SetOffset(band.offset)
    items = {"bbl": "1" if band.is_good else "0"}
    if band.is_auxiliary:
        items[AUXILIARY_BAND_KEY] = "1"
    if band.wavelength:
        items["wavelength"] = f"{band.wavelength:.9g}"
        items["wavelength_units"] = "Nanometers"
        micrometres = band.wavelength / 1000
        gdal_band.SetMetadataItem("CENTRAL_WAVELENGTH_UM", f"{micrometres:.9g}", "IMAGERY")
    if band.fwhm:
        items["fwhm"] = f"{band.fwhm:.9g}"
    gdal_band.SetMetadata(items)


def _get_source_nodata(dataset: gdal.Dataset, band: StackBand) -> float | None:
    """Return the user's single nodata value, or else the file's, or else the product's."""
    for min_value, max_value in band.raster.nodata:
        if min_value == max_value:
            return min_value
    if band.raster.use_file_nodata:
        file_nodata = dataset.GetRasterBand(band.band_number).GetNoDataValue()
        if file_nodata is not None:
            return file_nodata
    return band.fill_value


def _select_output_nodata(band: StackBand, source_nodata: float | None) -> int:
    # Valid spectra contain occasional zeros, which must not be replaced with a large sentinel.
    if source_nodata == 0 and band.fill_value is None and not band.is_auxiliary:
        return 0
    return _NODATA


def _find_source_rectangle(source: Grid, target: Grid) -> _Rectangle | None:
    """Return the extent of `target` in source pixels, or None if that needs warping."""
    if not (source.transform and target.transform):
        return 0, 0, target.width, target.height
    if create_transformation(source.crs, target.crs):
        return None
    target_corners = np.array([[0, 0], [target.width, 0], [0, target.height]], float)
    source_corners = reproject_pixels(target_corners, target, source).round(6).tolist()
    (left, top), (right, upper_right_row), (lower_left_col, bottom) = source_corners
    is_aligned = abs(upper_right_row - top) + abs(lower_left_col - left) < _MAX_ROTATION_PIXELS
    if is_aligned and right > left and bottom > top:
        return left, top, right - left, bottom - top
    return None


def _select_resampling(source: Grid, target: Grid, is_auxiliary: bool) -> str:
    """Return GDAL's method: average to downsample, and interpolate only auxiliary bands."""
    if source.transform and target.transform:
        start, end = reproject_pixels(np.array([[0.0, 0], [1, 1]]), target, source)
        diagonal_in_source_pixels = np.hypot(*(end - start))
        if diagonal_in_source_pixels > 2:
            return "average"
    return "bilinear" if is_auxiliary else "near"


def _create_warped_element(
    source_path: str, source: Grid, target: Grid, resampling: str, nodata: float | None
) -> ElementTree.Element:
    """Return the XML of a VRT that warps a raster from the grid `source` to `target`."""
    options = ["-of", "VRT", "-ot", "Float32", "-r", resampling, "-nosrcalpha", "-novshift"]
    options += ["-srcnodata", str(nodata), "-dstnodata", str(_NODATA)]
    if source.crs and target.crs:
        options += ["-s_srs", source.crs, "-t_srs", target.crs]
    root = _parse_vrt(gdal.Warp("", source_path, options=options))

    # gdalwarp creates only north-up grids, so its grid is replaced in the XML.
    root.attrib.update(rasterXSize=str(target.width), rasterYSize=str(target.height))
    transforms_by_tag = {
        "GeoTransform": target.transform,
        "DstGeoTransform": target.transform,
        "DstInvGeoTransform": gdal.InvGeoTransform(target.transform),
    }
    for tag, transform in transforms_by_tag.items():
        for element in root.iter(tag):
            element.text = ",".join(map(repr, transform or ()))
    for element in root.findall("OverviewList"):
        root.remove(element)
    return root


def _parse_vrt(dataset: gdal.Dataset) -> ElementTree.Element:
    return ElementTree.fromstring(dataset.GetMetadata("xml:VRT")[0])  # nosec B314


def _add_child(
    parent: ElementTree.Element, tag: str, text: object = None, **attributes: str
) -> ElementTree.Element:
    child = ElementTree.SubElement(parent, tag, attributes)
    if text is not None:
        child.text = str(text)
    return child


def _add_rectangle(parent: ElementTree.Element, tag: str, rectangle: _Rectangle) -> None:
    col, row, width, height = map(repr, rectangle)
    _add_child(parent, tag, xOff=col, yOff=row, xSize=width, ySize=height)


def _set_source_path(element: ElementTree.Element, source_path: str, vrt_path: str) -> None:
    """Use a relative path for a file under the VRT's directory, so that both can move together."""
    vrt_directory = Path(vrt_path).parent
    if Path(source_path).is_relative_to(vrt_directory):
        element.set("relativeToVRT", "1")
        element.text = Path(source_path).relative_to(vrt_directory).as_posix()
    else:
        element.set("relativeToVRT", "0")
        element.text = source_path
