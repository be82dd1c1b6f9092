"""Calibration of probabilities by temperature scaling (Guo et al. 2017)."""

import math

import torch
from torch import Tensor

from .config import CalibrationConfig


def fit_inverse_temperature(logits: Tensor, targets: Tensor, config: CalibrationConfig) -> float:
    """Return the factor on the logits that maximises the likelihood of the targets.

    Args:
        logits: Uncalibrated logits, shape (class, pixel).
        targets: True probabilities, shape (class, pixel). A column's sum is that pixel's weight.
        config: The search grid, which is searched coarsely and then finely.
    """
    pixel_stride = math.ceil(logits.shape[1] / config.max_pixels)
    logits = logits[:, ::pixel_stride]
    targets = targets[:, ::pixel_stride]
    candidates = torch.logspace(*config.log10_range, config.grid_size)

    def compute_log_likelihood(index: int) -> float:
        probabilities = (candidates[index] * logits).softmax(dim=0)
        return float((targets * probabilities.add_(config.probability_offset).log_()).sum())

    stride = config.coarse_stride
    coarse_index = max(range(0, len(candidates), stride), key=compute_log_likelihood)
    start = max(coarse_index - stride + 1, 0)
    stop = min(coarse_index + stride, len(candidates))
    return float(candidates[max(range(start, stop), key=compute_log_likelihood)])
