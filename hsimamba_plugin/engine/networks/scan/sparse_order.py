"""Scans and neighbour queries on a sparse set of pixels."""

import torch
from torch import Tensor
from torch.nn import functional

from .selective_scan import SelectiveScan

# Factors of (row, column) that give sort keys. They exceed any column and any row index.
_ROW_MAJOR_FACTORS = (2**36, 1)
_COLUMN_MAJOR_FACTORS = (1, 2**26)


class SparseScanOrder:
    """The row-major and column-major orders of pixels with the given `coordinates` (pixel, 2)."""

    def __init__(self, coordinates: Tensor) -> None:
        # Per axis: the sorted keys, which differ by 1 for adjacent pixels, and the pixel indices.
        self._orders = [
            torch.sort(coordinates @ torch.tensor(factors))
            for factors in (_ROW_MAJOR_FACTORS, _COLUMN_MAJOR_FACTORS)
        ]

    def apply_scan(self, scan: SelectiveScan, values: Tensor, guides: Tensor) -> Tensor:
        """Smooth values as `SelectiveScan.apply_to_tile` would if all other pixels were nodata.

        Args:
            scan: The scan's hyperparameters.
            values: The values to smooth, shape (channel, pixel).
            guides: The channels in which edges are detected, shape (guide, pixel).
        """
        states = functional.pad(values, (0, 0, 0, 1), value=1)  # a channel for normalisation
        padding = (scan.radius, scan.radius)
        for sorted_keys, order in self._orders:
            is_adjacent = sorted_keys.diff() == 1
            gates = functional.pad(scan.compute_gates(guides[:, order], 1) * is_adjacent, padding)
            states = functional.pad(states.index_select(1, order), padding)
            states = scan.scan_axis(states, scan.compute_gate_products(gates, 1), 1)
            states = states.index_select(1, order.argsort())
        return states[:-1] / states[-1]

    def find_pairs(self, lag: int) -> tuple[Tensor, Tensor]:
        """Return the indices of both ends of every gapless run of `lag` + 1 pixels in a line."""
        first_indices = []
        second_indices = []
        for sorted_keys, order in self._orders:
            is_pair = sorted_keys[lag:] - sorted_keys[:-lag] == lag
            first_indices.append(order[:-lag][is_pair])
            second_indices.append(order[lag:][is_pair])
        return torch.cat(first_indices), torch.cat(second_indices)
