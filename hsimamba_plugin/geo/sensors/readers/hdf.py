"""Access to HDF5 and netCDF-4 files through GDAL's multidimensional API.

The classic raster API assumes that the first axis holds the bands. The HDF5 driver also serves
netCDF-4, because the netCDF driver cannot read inside a zip on every platform.
"""

import numpy as np
from numpy.typing import ArrayLike
from osgeo import gdal, gdal_array

from ....core.errors import UserError
from ....core.window import Window
from ..product import PixelSource, make_damaged_error
from ..vsi import read_first_bytes

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def has_hdf5_signature(path: str) -> bool:
    """Return whether the file at `path` starts like an HDF5 file."""
    return read_first_bytes(path, len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


class HdfFile:
    """An open HDF5 file.

    A key is the path of a group or an array, without a leading slash. The key of an attribute is
    `owner/name`. Methods that read a missing key raise `UserError`.

    Attributes:
        path: Path of the file.
        files: The product's files, which is only `path`.
    """

    def __init__(self, path: str) -> None:
        """Open the file at `path`, or raise `UserError`."""
        self.path = path
        self.files = (path,)
        if gdal.GetDriverByName("HDF5") is None:
            raise UserError(
                f"{path} is an HDF5 file, and this GDAL has no driver for HDF5. Install the "
                "package gdal-hdf5 with OSGeo4W's setup, or libgdal-hdf5 with conda."
            )
        try:
            self._dataset = gdal.OpenEx(f"HDF5:{path}", gdal.OF_MULTIDIM_RASTER, ["HDF5"])
        except RuntimeError as error:
            raise make_damaged_error(path, "it does not open as HDF5") from error

    def list_groups(self, key: str = "") -> list[str]:
        """Return the names of the subgroups of the group `key`, or none if it is missing."""
        group = self._find_group(key)
        return list(group.GetGroupNames() or []) if group else []

    def has_key(self, key: str) -> bool:
        """Return whether there is an array or an attribute at `key`."""
        return bool(self._find_array(key) or self._find_attribute(key))

    def read_text(self, key: str) -> str:
        """Return the string at `key`."""
        return str(np.ravel(self._read_value(key))[0])

    def read_scalar(self, key: str) -> float:
        """Return the single number at `key`."""
        return self.read_array(key).item()

    def read_array(self, key: str) -> np.ndarray:
        """Return the values at `key` as float64, with at least one dimension."""
        return np.array(self._read_value(key), float, ndmin=1)

    def read_optional_array(self, key: str) -> np.ndarray | None:
        """Return the values at `key` as `read_array` does, or None if `key` is missing."""
        return self.read_array(key) if self.has_key(key) else None

    def open_cube(self, key: str, axis_order: str) -> PixelSource:
        """Open a three-dimensional array without reading it.

        Args:
            key: Key of the array.
            axis_order: The stored order of the axes: a permutation of "byx" (band, row, column).
        """
        array = self._find_array(key)
        if array is None or array.GetDimensionCount() != 3:
            raise make_damaged_error(self.path, f"it has no cube at /{key}")
        stored_shape = [dimension.GetSize() for dimension in array.GetDimensions()]
        stored_chunk_shape = array.GetBlockSize()
        if not all(stored_chunk_shape):  # It is contiguous, or GDAL 3.6 does not report its chunks.
            stored_chunk_shape = [1, 1, stored_shape[2]]
        axes = [axis_order.index(axis) for axis in "byx"]
        data_type = array.GetDataType().GetNumericDataType()

        def read_window(band_slice: slice, window: Window) -> np.ndarray:
            band_count = band_slice.stop - band_slice.start
            starts = {"b": band_slice.start, "y": window.row, "x": window.col}
            counts = {"b": band_count, "y": window.height, "x": window.width}
            values = array.ReadAsArray(
                [starts[axis] for axis in axis_order], [counts[axis] for axis in axis_order]
            )
            if values is None:
                raise make_damaged_error(self.path, "its pixels cannot be read")
            return values.transpose(axes)

        return PixelSource(
            shape=tuple(stored_shape[axis] for axis in axes),
            chunk_shape=tuple(stored_chunk_shape[axis] for axis in axes),
            dtype=np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(data_type)),
            read=read_window,
        )

    def _read_value(self, key: str) -> ArrayLike:
        if attribute := self._find_attribute(key):
            return attribute.Read()
        if array := self._find_array(key):
            is_text = array.GetDataType().GetClass() == gdal.GEDTC_STRING
            return array.Read() if is_text else array.ReadAsArray()
        raise make_damaged_error(self.path, f"it has no /{key}")

    def _find_group(self, key: str) -> gdal.Group | None:
        group = self._dataset.GetRootGroup()
        for name in filter(None, key.split("/")):
            if name not in (group.GetGroupNames() or []):
                return None
            group = group.OpenGroup(name)
        return group

    def _find_array(self, key: str) -> gdal.MDArray | None:
        group_key, _, name = key.rpartition("/")
        group = self._find_group(group_key)
        if group is None or name not in (group.GetMDArrayNames() or []):
            return None
        return group.OpenMDArray(name)

    def _find_attribute(self, key: str) -> gdal.Attribute | None:
        owner_key, _, name = key.rpartition("/")
        owner = self._find_group(owner_key) or self._find_array(owner_key)
        attributes = owner.GetAttributes() if owner else []
        return next((attribute for attribute in attributes if attribute.GetName() == name), None)
