"""Pairwise squared distances and the Cauchy kernel, for numpy arrays and torch tensors.

Because |c - p|^2 = -2 c.p + |c|^2 + |p|^2, appending two coordinates to the centres c and to the
points p gives all distances in a single matrix product.
"""

from ..backend.arrays import Array, get_array_namespace

_MAX_SQUARED_DISTANCE = 1e38  # fits a float32


def augment_centres(centres: Array, offset: float = 1) -> Array:
    """Return the rows [-2 c, |c|^2 + offset, 1] for `centres` (centre, feature).

    The product of a row and a point from `augment_points` is `offset` plus their squared distance.
    """
    xp = get_array_namespace(centres)
    constants = (centres * centres).sum(1)[:, None] + offset
    return xp.concatenate([-2 * centres, constants, xp.ones_like(constants)], 1)


def augment_points(points: Array, axis: int) -> Array:
    """Return [p, 1, |p|^2] for the two-dimensional `points`, whose features lie along `axis`."""
    xp = get_array_namespace(points)
    squared_norms = (points * points).sum(axis=axis, keepdims=True)
    return xp.concatenate([points, xp.ones_like(squared_norms), squared_norms], axis)


def apply_cauchy_kernel(products: Array) -> Array:
    """Convert `products` of augmented centres and points to kernel values, in place."""
    xp = get_array_namespace(products)
    # Rounding can make a product smaller than 1.
    xp.clip(products, 1, _MAX_SQUARED_DISTANCE, out=products)
    return xp.reciprocal(products, out=products)


def compute_cauchy_kernel(centres: Array, points: Array) -> Array:
    """Return 1 / (1 + squared distance) for every centre and point.

    Args:
        centres: Shape (centre, feature).
        points: Shape (feature, point).

    Returns:
        The kernel matrix, shape (centre, point).
    """
    return apply_cauchy_kernel(augment_centres(centres) @ augment_points(points, axis=0))
