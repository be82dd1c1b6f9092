"""The in-memory representation of a spectral library, independent of its file format."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class SpectralProfile:
    """One spectrum. All arrays have shape (band,).

    Attributes:
        values: Reflectance or another quantity, on any scale. Missing values are NaN.
        wavelengths: Band centres in nanometres, if known.
        fwhm: Band widths in nanometres, if known.
    """

    values: np.ndarray
    wavelengths: np.ndarray | None
    fwhm: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class SpectralLibrary:
    """Spectra with an attribute table.

    Attributes:
        profiles: The spectra.
        fields: Columns by field name, with one value for each spectrum. The first has the names.
        files: Paths of the files that were read, starting with the one that has the spectra.
    """

    profiles: list[SpectralProfile]
    fields: dict[str, list]
    files: list[str] = field(default_factory=list)


def to_nanometres(values: np.ndarray, wavelengths: np.ndarray | None = None) -> np.ndarray:
    """Convert from metres, micrometres or nanometres, inferring the unit from the magnitude.

    Args:
        values: Wavelengths or band widths.
        wavelengths: For band widths, the wavelengths in the same unit, which determine that unit.
    """
    max_wavelength = np.nanmax(values if wavelengths is None else wavelengths)
    if max_wavelength < 1e-3:
        return values * 1e9
    if max_wavelength < 100:
        return values * 1e3
    return values
