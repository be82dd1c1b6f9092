"""Novelty scores, for numpy arrays and torch tensors: distances from the labelled spectra.

A spectrum is represented by its unit direction and its logarithmic brightness, so that its shape
counts for more than its illumination.
"""

from ...backend.arrays import Array, get_array_namespace
from ...statistics.kernels import augment_centres, augment_points

NOVELTY_THRESHOLD = 0.5  # a spectrum with a lower inlier score is novel


def compute_inlier_score(
    spectra: Array, centres: Array, squared_radii: Array, brightness_angle: float
) -> Array:
    """Return a score per pixel: 1 at a cluster's centre, 0.5 at its radius, and 0 far away.

    Args:
        spectra: Encoded spectra in which black is 0, shape (channel, pixel).
        centres: Cluster centres, shape (cluster, channel + 1).
        squared_radii: Shape (cluster,).
        brightness_angle: As for `embed_spectra`.
    """
    points = embed_spectra(spectra, brightness_angle)
    fourth_powers = compute_nearest_squared_distance(points, centres, squared_radii) ** 2
    return 1 / (fourth_powers * fourth_powers + 1)


def embed_spectra(spectra: Array, brightness_angle: float) -> Array:
    """Return the coordinates in which spectra are clustered.

    Args:
        spectra: Encoded spectra in which black is 0, shape (channel, pixel).
        brightness_angle: The angle, in radians, that is equivalent to a factor of e in brightness.

    Returns:
        Shape (channel + 1, pixel): the unit direction, then the scaled logarithm of the norm.
    """
    xp = get_array_namespace(spectra)
    inverse_norms = 1 / xp.sqrt((spectra * spectra).sum(0) + 1e-12)
    brightness = -brightness_angle * xp.log(inverse_norms)
    return xp.concatenate([spectra * inverse_norms, brightness[None]])


def compute_nearest_squared_distance(points: Array, centres: Array, squared_radii: Array) -> Array:
    """Return each point's squared distance from the nearest cluster, in units of its radius.

    Args:
        points: The result of `embed_spectra`.
        centres: Cluster centres, shape (cluster, channel + 1).
        squared_radii: Shape (cluster,).
    """
    coefficients = augment_centres(centres, offset=0) / squared_radii[:, None]
    return get_array_namespace(points).amin(coefficients @ augment_points(points, axis=0), 0)
