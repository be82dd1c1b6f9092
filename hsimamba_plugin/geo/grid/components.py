"""Connected components of graphs and rasters. Rasters use 4-connectivity."""

from dataclasses import dataclass
from typing import Self

import numpy as np


def label_connected_components(
    node_count: int, first_nodes: np.ndarray, second_nodes: np.ndarray
) -> np.ndarray:
    """Label the connected components of an undirected graph by vectorized union-find.

    Args:
        node_count: The number of nodes.
        first_nodes: One end of each edge, shape (edge,).
        second_nodes: The other end of each edge, shape (edge,).

    Returns:
        For each node, the lowest node index in its component, shape (node,).
    """
    roots = np.arange(node_count)
    while True:
        is_unmerged = roots[first_nodes] != roots[second_nodes]
        if not is_unmerged.any():
            return roots
        first_nodes = roots[first_nodes[is_unmerged]]
        second_nodes = roots[second_nodes[is_unmerged]]
        # Attach the higher root of each edge to a lower one, then compress the paths.
        np.minimum.at(
            roots, np.maximum(first_nodes, second_nodes), np.minimum(first_nodes, second_nodes)
        )
        while (roots[roots] != roots).any():
            roots = roots[roots]


def assign_component_indices(roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Assign consecutive indices from 0 to components, in the order of their lowest nodes.

    Args:
        roots: The result of `label_connected_components`, shape (node,).

    Returns:
        Each node's component index, and whether it is the component's lowest node.
    """
    is_root = roots == np.arange(len(roots))
    return (is_root.cumsum(dtype=np.int32) - 1)[roots], is_root


@dataclass(frozen=True)
class RunGraph:
    """The horizontal runs of equal pixels in a raster, and their adjacency.

    Runs are numbered in row-major order. There are far fewer of them than pixels, which makes
    union-find on them fast.

    Attributes:
        run_indices: Each pixel's run, shape (height, width).
        start_offsets: The flat index of each run's first pixel, shape (run,).
        vertical_edges: Pairs of runs that touch across two rows, shape (2, edge).
    """

    run_indices: np.ndarray
    start_offsets: np.ndarray
    vertical_edges: np.ndarray

    @classmethod
    def from_raster(cls, values: np.ndarray) -> Self:
        """Build the graph of `values`, shape (height, width)."""
        is_start = np.ones(values.shape, bool)
        is_start[:, 1:] = values[:, 1:] != values[:, :-1]
        run_indices = is_start.cumsum(dtype=np.int32).reshape(values.shape) - 1
        # Two runs first touch in a column where one of them starts, so this lists each pair once.
        is_first_contact = is_start[1:] | is_start[:-1]
        vertical_edges = np.stack(
            [run_indices[:-1][is_first_contact], run_indices[1:][is_first_contact]]
        )
        return cls(run_indices, np.flatnonzero(is_start), vertical_edges)

    @property
    def horizontal_edges(self) -> np.ndarray:
        """Pairs of consecutive runs in one row, shape (2, edge)."""
        width = self.run_indices.shape[1]
        right_runs = np.flatnonzero(self.start_offsets % width).astype(np.int32)
        return np.stack([right_runs - 1, right_runs])


def label_raster_components(values: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Label the connected components of equal, valid pixels.

    Args:
        values: Integer or boolean values above the int64 minimum, shape (height, width).
        valid_mask: The pixels to label, shape (height, width).

    Returns:
        Each pixel's component, numbered from 0 in row-major order, or -1 if it is not valid.
    """
    masked_values = np.where(valid_mask, values, np.int64(np.iinfo(np.int64).min))
    graph = RunGraph.from_raster(masked_values)
    run_values = masked_values.ravel()[graph.start_offsets]
    is_valid_run = valid_mask.ravel()[graph.start_offsets]
    upper_runs, lower_runs = graph.vertical_edges
    is_connected = run_values[upper_runs] == run_values[lower_runs]
    roots = label_connected_components(len(run_values), *graph.vertical_edges[:, is_connected])
    run_components = np.full(len(run_values), -1)
    run_components[is_valid_run] = np.unique(roots[is_valid_run], return_inverse=True)[1]
    return run_components[graph.run_indices]


def select_connected_component(mask: np.ndarray, row: int, col: int) -> np.ndarray:
    """Return the true pixels of the 2D `mask` that are connected to the pixel at `row`, `col`."""
    components = label_raster_components(mask, mask)
    return mask & (components == components[row, col])


class StripComponentLabeller:
    """Labels the connected components of a raster that is read in full-width strips.

    Each strip gets provisional component ids. `resolve_components` then merges those that continue
    from one strip into the next.
    """

    def __init__(self) -> None:
        self._component_count = 0
        self._edges = [np.zeros((2, 0), np.int64)]
        self._last_row: tuple[np.ndarray, np.ndarray] | None = None  # values and component ids

    def label_strip(self, values: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
        """Label the strip directly below the previous one.

        Args:
            values: Integer values, shape (height, width).
            valid_mask: The pixels to label, shape (height, width).

        Returns:
            Each pixel's provisional component id, or -1 if it is not valid.
        """
        components = label_raster_components(values, valid_mask)
        strip_component_count = int(components.max()) + 1
        components[valid_mask] += self._component_count
        self._component_count += strip_component_count
        if self._last_row is not None:
            upper_values, upper_components = self._last_row
            is_connected = valid_mask[0] & (upper_components >= 0) & (upper_values == values[0])
            edges = [upper_components[is_connected], components[0][is_connected]]
            self._edges.append(np.unique(edges, axis=1))
        self._last_row = (values[-1].copy(), components[-1].copy())
        return components

    def insert_gap(self) -> None:
        """Declare that the next strip does not touch the previous one."""
        self._last_row = None

    def resolve_components(self) -> np.ndarray:
        """Return the final component id of each provisional id."""
        edges = np.concatenate(self._edges, axis=1)
        return label_connected_components(self._component_count, *edges)
