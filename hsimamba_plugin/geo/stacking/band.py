"""The description of one band of a stack."""

from dataclasses import dataclass

from ...core.sources import RasterSource


@dataclass(frozen=True)
class StackBand:
    """A band of an input raster, with the metadata that the stack gives it.

    Attributes:
        raster: The input raster.
        band_number: The band's 1-based number in that raster.
        name: The band's name in the stack.
        wavelength: Band centre in nanometres, if known.
        fwhm: Band width in nanometres, if known.
        scale: Gain from stored to physical values.
        offset: Offset from stored to physical values.
        fill_value: The product's nodata value, which applies if the file declares none.
        is_good: False if the input flags the band as bad.
        is_auxiliary: Whether the band is not part of a spectrum, such as an elevation.
    """

    raster: RasterSource
    band_number: int
    name: str
    wavelength: float | None = None
    fwhm: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    fill_value: float | None = None
    is_good: bool = True
    is_auxiliary: bool = False

    @property
    def has_scaling(self) -> bool:
        """Whether the stored values differ from the physical values."""
        return self.scale != 1 or self.offset != 0
