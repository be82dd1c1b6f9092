"""Two estimates of how much of a map's speckle is noise, rather than small objects and edges.

Speckle is the fraction of pairs of neighbouring pixels whose classes differ.
"""

from torch import Tensor

from ...networks.scan.sparse_order import SparseScanOrder


def estimate_noise_fraction(class_map: Tensor, scan_order: SparseScanOrder) -> float:
    """Return the nugget of the map's variogram over its value at a lag of 1, from 0 to 1.

    Real edges separate twice as many pairs at a lag of 2 as at a lag of 1. Noise separates
    equally many.

    Args:
        class_map: Each pixel's predicted class, shape (pixel,).
        scan_order: The same pixels' adjacency.
    """

    def compute_speckle(lag: int) -> Tensor:
        first, second = scan_order.find_pairs(lag)
        return (class_map[first] != class_map[second]).float().mean()

    return float((2 - compute_speckle(2) / compute_speckle(1)).nan_to_num(0).clamp(0, 1))


def estimate_speckle_ratio(
    fold_maps: Tensor,
    folds: Tensor,
    class_indices: Tensor,
    scan_order: SparseScanOrder,
    prior_ratio: float,
    prior_pair_count: int,
) -> float:
    """Return the speckle inside labelled regions, which is all noise, over that of the whole map.

    Args:
        fold_maps: Predicted classes from the fit without each fold, shape (fold, pixel).
        folds: The fold that holds out each pixel's label, or -1 where there is none.
        class_indices: Each pixel's true class. It is ignored where `folds` is -1.
        scan_order: The same pixels' adjacency.
        prior_ratio: The result where no labelled pixels are neighbours, or there is no speckle.
        prior_pair_count: The number of labelled pairs that weigh as much as `prior_ratio`.

    Returns:
        The ratio, limited to 1.
    """
    first, second = scan_order.find_pairs(1)
    is_different = fold_maps[:, first] != fold_maps[:, second]
    if not is_different.any():
        return prior_ratio
    in_same_fold = (folds[first] == folds[second]) & (folds[first] >= 0)
    in_same_class = class_indices[first] == class_indices[second]
    pair_indices = (in_same_fold & in_same_class).nonzero()[:, 0]
    different_count = is_different[folds[first[pair_indices]], pair_indices].sum()
    ratio_sum = different_count / is_different.float().mean() + prior_pair_count * prior_ratio
    return min(float(ratio_sum / (len(pair_indices) + prior_pair_count)), 1.0)
