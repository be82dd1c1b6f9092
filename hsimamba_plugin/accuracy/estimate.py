"""Estimation of a map's accuracy from cross-validated predictions.

docs/methods/estimate.md describes the method, and how its constants were chosen.
"""

from dataclasses import dataclass

import numpy as np

from .metrics import compute_confusion_matrix, compute_metrics
from .stratified import Z95

_DISTANCE_BIN_EDGES = (2, 5, 10, 40, 160)  # pixels from the nearest training pixel
_MIN_GROUPS_PER_BIN = 4
# The probability that a pixel is misclassified, per unit fraction of its four neighbours that
# are mapped as another class.
_EDGE_ERROR_RATE = 0.8
_RAKING_ITERATIONS = 10


@dataclass(frozen=True)
class MappedPixels:
    """Held-out pixels, or a sample of the map's pixels.

    Attributes:
        class_indices: Predicted class of each pixel.
        distances: Distance from each pixel to the nearest training pixel, in pixels.
    """

    class_indices: np.ndarray
    distances: np.ndarray


def compute_map_weights(
    test_pixels: MappedPixels, group_ids: np.ndarray, map_pixels: MappedPixels
) -> np.ndarray:
    """Return weights that make the held-out pixels representative of the map.

    The result is the mean of two sets of weights. Both match the map's class proportions, as in a
    stratified sample. Only one also matches its distances from training, because that is noisy
    when there are few polygons.

    Args:
        test_pixels: The held-out pixels.
        group_ids: Spatial group of each held-out pixel.
        map_pixels: A random sample of the map.

    Returns:
        One weight per held-out pixel. They sum to 1.
    """
    bin_edges = _select_bin_edges(test_pixels.distances, group_ids)
    class_margin = (test_pixels.class_indices, map_pixels.class_indices)
    distance_margin = (
        np.digitize(test_pixels.distances, bin_edges),
        np.digitize(map_pixels.distances, bin_edges),
    )
    return (_fit_margins(class_margin) + _fit_margins(class_margin, distance_margin)) / 2


def extrapolate_to_all_labels(matrix: np.ndarray, training_fraction: float) -> np.ndarray:
    """Return the confusion matrix that is expected of a model trained on all labels.

    Errors are assumed to fall with the square root of the number of labels, and less so if kappa
    is below 0.5. Column totals, which are the mapped areas, do not change.

    Args:
        matrix: Cross-validated confusion matrix, shape (class, class + 1).
        training_fraction: Mean fraction of the labels that the folds were trained on.
    """
    class_count = len(matrix)
    identity = np.eye(*matrix.shape)
    skill = np.clip(np.nan_to_num(2 * compute_metrics(matrix).kappa), 0, 1)
    removed_errors = matrix * (1 - identity) * (1 - training_fraction**0.5) * skill
    removed_errors[:, class_count:] = 0  # unclassified pixels stay unclassified
    removed_errors[:, :class_count] *= matrix.any(axis=1)  # an untested class gets no accuracy
    return matrix - removed_errors + identity * removed_errors.sum(axis=0)


def add_edge_errors(
    matrix: np.ndarray, map_neighbourhoods: np.ndarray, label_neighbourhoods: np.ndarray
) -> np.ndarray:
    """Return a confusion matrix that includes the errors expected at class boundaries.

    Labels that lie inside objects cannot reveal these errors. To the extent that the map has more
    boundary pixels than the labels, correct pixels are reassigned to their neighbours' classes.

    Args:
        matrix: Confusion matrix, shape (class, class + 1).
        map_neighbourhoods: For a sample of the map, the predicted class of each pixel and then of
            its four neighbours, shape (5, pixel). Nodata is negative.
        label_neighbourhoods: The same for a sample of the labelled pixels.
    """
    is_map_edge = _find_edges(map_neighbourhoods)
    if not is_map_edge.any():
        return matrix
    class_count = len(matrix)
    unobserved_fraction = max(1 - _find_edges(label_neighbourhoods).mean() / is_map_edge.mean(), 0)
    centre_classes = np.broadcast_to(map_neighbourhoods[0], is_map_edge.shape)
    neighbour_classes = map_neighbourhoods[1:]
    edge_counts = compute_confusion_matrix(
        neighbour_classes[is_map_edge], centre_classes[is_map_edge], class_count
    )
    is_tested = matrix.any(axis=1)
    pair_counts = np.bincount(centre_classes.ravel(), minlength=class_count + 1)
    edge_fractions = edge_counts * is_tested[:, None] / np.maximum(pair_counts, 1)
    correct_counts = np.append(matrix.diagonal(), 0)
    added_errors = _EDGE_ERROR_RATE * unobserved_fraction * edge_fractions * correct_counts
    return matrix + added_errors - np.eye(*matrix.shape) * added_errors.sum(axis=0)


def compute_cluster_interval(
    is_correct: np.ndarray,
    weights: np.ndarray,
    cluster_ids: np.ndarray,
    centre: float | None = None,
) -> tuple[float, float]:
    """Return a 95 % Wilson interval of the accuracy of a clustered sample.

    The effective sample size follows from the variance between the clusters.

    Args:
        is_correct: Whether each pixel is classified correctly.
        weights: Weight of each pixel.
        cluster_ids: Cluster of each pixel. Errors in different clusters count as independent.
        centre: Accuracy to build the interval around. The default is the weighted accuracy.
    """
    weights = weights / weights.sum()
    accuracy = float(weights @ is_correct)
    cluster_weights = np.bincount(cluster_ids, weights)
    cluster_count = 1 / float(cluster_weights @ cluster_weights)  # Kish's effective number
    variance = float(np.sum(np.bincount(cluster_ids, weights * (is_correct - accuracy)) ** 2))
    # The variance of very few clusters is unreliable, so each of those counts as one sample.
    sample_size = cluster_count
    if variance > 1e-18 and cluster_count > 2:
        sample_size = accuracy * (1 - accuracy) / variance * (cluster_count - 2) / cluster_count
    # The upper bounds allow for a poor cluster that the sample missed, although all others agree.
    sample_size = min(max(sample_size, cluster_count / 2), 3 * cluster_count, len(is_correct))
    return _compute_wilson_interval(accuracy if centre is None else centre, sample_size)


def _compute_wilson_interval(proportion: float, sample_size: float) -> tuple[float, float]:
    shrinkage = Z95**2 / sample_size
    margin = (shrinkage * proportion * (1 - proportion) + shrinkage**2 / 4) ** 0.5
    low = (proportion + shrinkage / 2 - margin) / (1 + shrinkage)
    high = (proportion + shrinkage / 2 + margin) / (1 + shrinkage)
    return max(low, 0), min(high, 1)


def _find_edges(neighbourhoods: np.ndarray) -> np.ndarray:
    """Return where a neighbour has data and differs from the centre pixel, shape (4, pixel)."""
    neighbour_classes = neighbourhoods[1:]
    return (neighbour_classes != neighbourhoods[0]) & (neighbour_classes >= 0)


def _fit_margins(*margins: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Return sample weights by iterative proportional fitting (Deming and Stephan 1940).

    Each margin is the category of every sample pixel, and that of every population pixel.
    """
    weights = np.ones(len(margins[0][0]))
    for _ in range(_RAKING_ITERATIONS):
        for sample, population in margins:
            # The pseudo-count leaves every class some weight, so its accuracy is still reported.
            target_counts = np.bincount(population, minlength=sample.max() + 1) + 0.5
            weights *= target_counts[sample] / np.bincount(sample, weights)[sample]
    return weights / weights.sum()


def _select_bin_edges(distances: np.ndarray, group_ids: np.ndarray) -> list[float]:
    """Return edges that leave several groups in each bin, so that no group dominates the result."""
    bin_edges: list[float] = []
    for edge in _DISTANCE_BIN_EDGES:
        previous_edge = bin_edges[-1] if bin_edges else 0
        groups_below = np.unique(group_ids[(distances >= previous_edge) & (distances < edge)])
        groups_above = np.unique(group_ids[distances >= edge])
        if min(len(groups_below), len(groups_above)) >= _MIN_GROUPS_PER_BIN:
            bin_edges.append(edge)
    return bin_edges
