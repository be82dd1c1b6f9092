"""Minimum noise fraction (MNF) and maximum autocorrelation factor (MAF) transforms.

Both are linear transforms that order their components by signal quality, and need no labels.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..backend.tiles import Tile
from .covariance import add_ridge, compute_principal_axes

_NOISE_VARIANCE_FLOOR = 1e-5  # fraction of a standardised band's variance
_MIN_COMPONENT_VARIANCE = 1e-2  # in units of the noise variance
_WHITENING_EXPONENT = 0.3  # 0 keeps the variances of the components, and 0.5 makes them equal
_MAF_RIDGE_FRACTION = 0.02  # of the mean variance of the differences between neighbours


def compute_image_covariances(tiles: Sequence[Tile]) -> tuple[Tensor, Tensor]:
    """Return the covariance of an image's pixels, and that of its local variation.

    Args:
        tiles: Samples of the image. The bands must be standardised, as no mean is subtracted.

    Returns:
        The covariance of the valid pixels, and half the covariance of the differences between
        valid horizontal and vertical neighbours. Both are float64, shape (band, band).
    """
    pixels = _MomentAccumulator()
    differences = _MomentAccumulator()
    for tile in tiles:
        valid_mask = tile.valid_mask > 0
        pixels.add_values(tile.values, valid_mask)
        differences.add_values(tile.values.diff(dim=1), valid_mask[1:] & valid_mask[:-1])
        differences.add_values(tile.values.diff(dim=2), valid_mask[:, 1:] & valid_mask[:, :-1])
    return pixels.compute_mean(), differences.compute_mean() / 2


class _MomentAccumulator:
    """The running sum of the outer products of valid pixels."""

    def __init__(self) -> None:
        self._sum = torch.zeros((), dtype=torch.float64)
        self._count = 0

    def add_values(self, values: Tensor, valid_mask: Tensor) -> None:
        masked_values = (values * valid_mask).flatten(1).double()
        self._sum = self._sum + masked_values @ masked_values.T
        self._count += int(valid_mask.sum())

    def compute_mean(self) -> Tensor:
        return self._sum / max(self._count, 1)


def estimate_noise_variances(covariance: Tensor) -> Tensor:
    """Return each band's noise variance, given the `covariance` of standardised bands.

    The noise is the residual of regressing a band on all other bands (Roger 1996).
    """
    residual_variances = 1 / torch.linalg.inv(add_ridge(covariance, 1e-6)).diag()
    return residual_variances + _NOISE_VARIANCE_FLOOR


def compute_mnf_transform(covariance: Tensor, component_count: int) -> Tensor:
    """Return the principal axes of the noise-normalised bands (Green et al. 1988).

    The components are partially whitened, and their variances sum to 1.

    Args:
        covariance: Covariance of standardised bands, shape (band, band).
        component_count: Number of components to keep.

    Returns:
        The transform, shape (component, band), by descending signal-to-noise ratio.
    """
    noise_std = estimate_noise_variances(covariance).sqrt()
    normalized_covariance = covariance / noise_std / noise_std[:, None]
    variances, axes = compute_principal_axes(normalized_covariance, component_count)
    scales = variances.clamp(min=_MIN_COMPONENT_VARIANCE)[:, None] ** _WHITENING_EXPONENT
    return _normalize_total_variance(axes / noise_std / scales, covariance)


def compute_maf_transform(
    covariance: Tensor, difference_covariance: Tensor, component_count: int
) -> Tensor:
    """Return the maximum autocorrelation factors (Switzer and Green 1984).

    They are the linear combinations that vary most over the image relative to their variation
    between neighbouring pixels. Their variances sum to 1.

    Args:
        covariance: Covariance of the pixels, shape (channel, channel).
        difference_covariance: Covariance of the differences between neighbours, same shape.
        component_count: Number of factors to keep.

    Returns:
        The transform, shape (component, channel), by descending spatial autocorrelation.
    """
    ridge = float(_MAF_RIDGE_FRACTION * difference_covariance.diag().mean() + 1e-9)
    variances, axes = compute_principal_axes(
        add_ridge(difference_covariance, ridge), len(covariance)
    )
    whitening = axes / variances.sqrt()[:, None]
    _, factors = compute_principal_axes(whitening @ covariance @ whitening.T, component_count)
    return _normalize_total_variance(factors @ whitening, covariance)


def compute_inverse_transform(transform: Tensor, covariance: Tensor) -> Tensor:
    """Return the (band, component) matrix that reconstructs bands with the least squared error.

    Args:
        transform: The forward transform, shape (component, band).
        covariance: Covariance of the bands, shape (band, band).
    """
    component_covariance = add_ridge(transform @ covariance @ transform.T, 1e-9)
    return covariance @ transform.T @ torch.linalg.inv(component_covariance)


def _normalize_total_variance(transform: Tensor, covariance: Tensor) -> Tensor:
    total_variance = (transform @ covariance @ transform.T).trace()
    return transform / total_variance.clamp(min=1e-12).sqrt()
