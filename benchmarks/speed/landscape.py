"""Synthetic scenes of any size, with labels. Nothing in the product was tuned on them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr, osr
from scipy import ndimage, spatial

gdal.UseExceptions()

ORIGIN = (400_000, 5_800_000)  # of the upper left corner, in UTM zone 33N
_PIXEL_SIZE = 10  # metres
_MEAN_FIELD_PIXELS = 900
_BASIS_SIZE = 12  # smooth spectra, of which each pixel is a linear combination
_NODATA = -9999
_VALUES_PER_WRITE = 2**22


@dataclass(frozen=True)
class Landscape:
    """Voronoi fields of one class each, as int16 reflectance in ENVI BIL, with a nodata corner.

    Attributes:
        height: Number of rows.
        width: Number of columns.
        band_count: Number of bands, from 400 to 2450 nm.
        class_count: Number of classes.
        polygon_count: Number of label polygons.
    """

    height: int = 700
    width: int = 700
    band_count: int = 100
    class_count: int = 10
    polygon_count: int = 50

    def write_image(self, directory: Path) -> Path:
        """Return the image's path in `directory`, and write it if it is missing."""
        shape = f"{self.height}x{self.width}x{self.band_count}"
        path = directory / f"landscape_{shape}_{self.class_count}.bil"
        if not path.exists():
            directory.mkdir(parents=True, exist_ok=True)
            self._write_header(path.with_suffix(".hdr"))
            self._write_pixels(path.with_suffix(".partial"))
            path.with_suffix(".partial").rename(path)
        return path

    def write_labels(self, path: Path, only_code: int | None = None, offset: int = 0) -> Path:
        """Write squares of 5 x 5 pixels, with their class in the field `code`, and return `path`.

        Args:
            path: The GeoPackage to write.
            only_code: The only class to label, or None for all classes.
            offset: The squares' displacement from the fields' centres, in pixels on both axes.
        """
        square = np.array([[0, 0], [0, 5], [5, 5], [5, 0]]) - 2 + offset
        polygons = [
            (square + centre.round(), code)
            for centre, code in zip(*self._generate_fields(), strict=True)
            if only_code in (None, code)
        ]
        return write_polygons(path, polygons[: self.polygon_count])

    def _generate_fields(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each field's centre as (row, col), and its class code."""
        pixel_count = self.height * self.width
        field_count = max(pixel_count // _MEAN_FIELD_PIXELS, self.polygon_count, self.class_count)
        centres = np.random.default_rng(1).random((field_count, 2)) * (self.height, self.width)
        return centres, np.arange(field_count) % self.class_count + 1

    def _write_pixels(self, path: Path) -> None:
        rng = np.random.default_rng(0)
        centres, codes = self._generate_fields()
        white_noise = rng.normal(size=(_BASIS_SIZE, self.band_count))
        basis = ndimage.gaussian_filter1d(white_noise, self.band_count / 30)
        basis = (basis / basis.std() * 150).astype("f4")
        field_weights = rng.normal(size=(self.class_count + 1, _BASIS_SIZE))[codes]
        field_weights = (field_weights + rng.normal(0, 0.4, field_weights.shape)).astype("f4")
        field_tree = spatial.KDTree(centres)
        row_count = max(_VALUES_PER_WRITE // (self.width * self.band_count), 1)
        # One pool of noise, used at random offsets, is much quicker than new noise for each row.
        noise = rng.normal(3000, 40, (row_count * self.width + 1000, self.band_count)).astype("f4")
        with open(path, "wb") as file:
            for top in range(0, self.height, row_count):
                bottom = min(top + row_count, self.height)
                coordinates = np.mgrid[top:bottom, : self.width].reshape(2, -1).T
                _, field_indices = field_tree.query(coordinates)
                weights = field_weights[field_indices]
                weights = weights + rng.normal(0, 0.9, weights.shape)
                values = weights.astype("f4") @ basis + noise[rng.integers(1000) :][: len(weights)]
                values[(coordinates / (self.height, self.width)).sum(axis=1) < 0.15] = _NODATA
                lines = values.astype("<i2").reshape(-1, self.width, self.band_count)
                lines.swapaxes(1, 2).copy().tofile(file)

    def _write_header(self, path: Path) -> None:
        centres = np.linspace(400, 2450, self.band_count)
        wavelengths = ", ".join(f"{wavelength:.2f}" for wavelength in centres)
        path.write_text(
            f"ENVI\nsamples = {self.width}\nlines = {self.height}\nbands = {self.band_count}\n"
            f"data type = 2\ninterleave = bil\nbyte order = 0\ndata ignore value = {_NODATA}\n"
            f"map info = {{UTM, 1, 1, {ORIGIN[0]}, {ORIGIN[1]}, {_PIXEL_SIZE}, {_PIXEL_SIZE}, 33, "
            f"North, WGS-84}}\nwavelength = {{{wavelengths}}}\n"
        )


def write_polygons(path: Path, polygons: list[tuple[np.ndarray, int]]) -> Path:
    """Write a GeoPackage on the landscapes' grid, and return `path`.

    Args:
        path: The file to write or replace.
        polygons: Each polygon's vertices as (row, col), shape (vertex, 2), and its class code.
    """
    path.unlink(missing_ok=True)
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(32633)
    dataset = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    layer = dataset.CreateLayer("labels", crs, ogr.wkbPolygon)
    layer.CreateField(ogr.FieldDefn("code", ogr.OFTInteger))
    layer.StartTransaction()
    for vertices, code in polygons:
        ring = ogr.Geometry(ogr.wkbLinearRing)
        for x, y in (vertices[:, ::-1] * (_PIXEL_SIZE, -_PIXEL_SIZE) + ORIGIN).tolist():
            ring.AddPoint_2D(x, y)
        polygon = ogr.Geometry(ogr.wkbPolygon)
        polygon.AddGeometry(ring)
        polygon.CloseRings()
        feature = ogr.Feature(layer.GetLayerDefn())
        feature.SetGeometry(polygon)
        feature.SetField("code", int(code))
        layer.CreateFeature(feature)
    layer.CommitTransaction()
    return path
