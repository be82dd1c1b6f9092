"""Merging small connected components into their largest neighbours, in a map of any size.

A component is a 4-connected set of pixels of one class. In each iteration, all small components
change class simultaneously, so the result does not depend on the tiling. Each tile's component
graph is stored in a temporary file, and only the components on tile seams stay in memory.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ...core.feedback import Feedback
from ...core.window import Window
from ..grid.components import RunGraph, assign_component_indices, label_connected_components

log = logging.getLogger(__name__)

NODATA_CLASS_INDEX = 255
# A component's priority as a merge target is (area + 1) << _CLASS_BITS | class index.
_CLASS_BITS = 8
_CLASS_MASK = 2**_CLASS_BITS - 1

# Returns three (height, width) arrays for a window: uint8 class indices, pixel areas as whole
# units, and a mask of the pixels whose components must keep their class.
WindowReader = Callable[[Window], tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass
class _ComponentGraph:
    """The components of one tile, padded with one row and one column of the following tiles.

    Attributes:
        class_indices: Each component's class, shape (component,).
        areas: Each component's area within the unpadded tile, shape (component,).
        is_protected: Whether each component must keep its class, shape (component,).
        edges: Pairs of adjacent components, shape (2, edge).
        run_components: The component of each horizontal run of the original pixels, shape (run,).
        seam_components: The component of each pixel that another padded tile also contains.
    """

    class_indices: np.ndarray
    areas: np.ndarray
    is_protected: np.ndarray
    edges: np.ndarray
    run_components: np.ndarray
    seam_components: np.ndarray

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))

    def merge_equal_neighbours(self) -> Self:
        """Return the graph in which adjacent components of the same class are one component."""
        is_internal = self.class_indices[self.edges[0]] == self.class_indices[self.edges[1]]
        roots = label_connected_components(len(self.class_indices), *self.edges[:, is_internal])
        new_indices, is_root = assign_component_indices(roots)
        return type(self)(
            class_indices=self.class_indices[is_root],
            areas=np.bincount(new_indices, self.areas).astype(np.int64),
            is_protected=np.bincount(new_indices, self.is_protected) > 0,
            edges=new_indices[self.edges[:, ~is_internal]],
            run_components=new_indices[self.run_components],
            seam_components=new_indices[self.seam_components],
        )


class _SeamIndex:
    """Links the parts of components that extend over several tiles.

    Before each iteration, call `add_tile` for every tile in order, and then `link_tiles`.

    Args:
        seam_pixels: For each tile, the flat index in the map of each of its seam pixels.

    Attributes:
        tile_components: For each tile, the distinct components on its seams.
    """

    def __init__(self, seam_pixels: Sequence[np.ndarray]) -> None:
        pixels = np.concatenate(seam_pixels)
        order = np.argsort(pixels, kind="stable")
        duplicates = np.flatnonzero(np.diff(pixels[order]) == 0)
        self._duplicate_pairs = np.stack([order[duplicates], order[duplicates + 1]])
        self._pending_tiles: list[tuple[np.ndarray, ...]] = []

    def add_tile(self, graph: _ComponentGraph) -> None:
        components, pixel_parts = np.unique(graph.seam_components, return_inverse=True)
        self._pending_tiles.append(
            (components, pixel_parts, graph.areas[components], graph.is_protected[components])
        )

    def link_tiles(self) -> None:
        self.tile_components, pixel_parts, areas, is_protected = zip(
            *self._pending_tiles, strict=True
        )
        self._pending_tiles = []
        # The parts of all tiles are numbered consecutively.
        self._offsets = np.cumsum([0, *map(len, self.tile_components)])
        parts = np.concatenate(
            [local + offset for local, offset in zip(pixel_parts, self._offsets[:-1], strict=True)]
        )
        self._roots = label_connected_components(self._offsets[-1], *parts[self._duplicate_pairs])
        self._areas = self.aggregate_parts(np.add, areas)
        self._is_protected = self.aggregate_parts(np.logical_or, is_protected)

    def aggregate_parts(self, ufunc: np.ufunc, values: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return each tile's `values`, reduced by `ufunc` over all parts of each component."""
        part_values = np.concatenate(values)
        totals = np.zeros_like(part_values)
        ufunc.at(totals, self._roots, part_values)
        return np.split(totals[self._roots], self._offsets[1:-1])

    def get_totals(self, tile_index: int, graph: _ComponentGraph) -> tuple[np.ndarray, np.ndarray]:
        """Return the area and protection of a tile's components, over the whole map."""
        areas = graph.areas.copy()
        is_protected = graph.is_protected.copy()
        areas[self.tile_components[tile_index]] = self._areas[tile_index]
        is_protected[self.tile_components[tile_index]] = self._is_protected[tile_index]
        return areas, is_protected


def sieve_tiles(
    tiles: Sequence[Window],
    read_window: WindowReader,
    min_area: int,
    temporary_directory: Path,
    feedback: Feedback,
) -> Iterator[np.ndarray]:
    """Sieve a class map until no small, unprotected component has a neighbour to merge with.

    Args:
        tiles: Windows that partition the map in a regular grid, starting at its origin.
        read_window: Reads the map. Nodata pixels have `NODATA_CLASS_INDEX`, and never change.
        min_area: The area below which a component is small, in the units of `read_window`.
        temporary_directory: An existing directory for the component graphs.
        feedback: Receives the progress.

    Yields:
        The uint8 class indices of each tile, shape (height, width).
    """
    full_window = Window.from_union(tiles)
    paths = [temporary_directory / f"components_{index}.npz" for index in range(len(tiles))]
    seam_pixels = []
    for tile_index, (tile, path) in enumerate(zip(tiles, paths, strict=True)):
        feedback.report_progress(0.5 * tile_index / len(tiles))
        graph, run_lengths, pixels = _build_tile_graph(tile, full_window, read_window)
        graph.save(path)
        np.save(path.with_suffix(".runs.npy"), run_lengths)
        seam_pixels.append(pixels)

    seams = _SeamIndex(seam_pixels)
    for path in paths:
        seams.add_tile(_ComponentGraph.load(path))
    iteration = 0
    while merged_count := _run_iteration(paths, seams, min_area, feedback):
        iteration += 1
        log.debug("Sieve iteration %d merged %d components", iteration, merged_count)
        feedback.report_progress(1 - 0.5 ** (1 + iteration))

    for tile, path in zip(tiles, paths, strict=True):
        graph = _ComponentGraph.load(path)
        run_lengths = np.load(path.with_suffix(".runs.npy"))
        class_indices = np.repeat(graph.class_indices[graph.run_components], run_lengths)
        padded = _pad_tile(tile, full_window)
        yield class_indices.reshape(padded.height, padded.width)[: tile.height, : tile.width]


def _pad_tile(tile: Window, full_window: Window) -> Window:
    return Window(tile.row, tile.col, tile.height + 1, tile.width + 1).intersect(full_window)


def _build_tile_graph(
    tile: Window, full_window: Window, read_window: WindowReader
) -> tuple[_ComponentGraph, np.ndarray, np.ndarray]:
    """Return a tile's graph, the lengths of its runs, and the flat indices of its seam pixels."""
    class_indices, pixel_areas, is_protected = read_window(_pad_tile(tile, full_window))
    runs = RunGraph.from_raster(class_indices)

    interior = np.s_[: tile.height, : tile.width]
    interior_areas = np.zeros(class_indices.shape, np.int64)
    interior_areas[interior] = pixel_areas[interior]
    is_protected = is_protected | (class_indices == NODATA_CLASS_INDEX)

    # The seams are this tile's padding, and its pixels that are the padding of preceding tiles.
    is_seam = np.ones(class_indices.shape, bool)
    is_seam[interior] = False
    if tile.row:
        is_seam[0] = True
    if tile.col:
        is_seam[:, 0] = True
    seam_rows, seam_cols = np.nonzero(is_seam)
    seam_pixels = (seam_rows + tile.row) * full_window.width + seam_cols + tile.col

    graph_of_runs = _ComponentGraph(
        class_indices=class_indices.ravel()[runs.start_offsets],
        areas=np.add.reduceat(interior_areas.ravel(), runs.start_offsets),
        is_protected=np.logical_or.reduceat(is_protected.ravel(), runs.start_offsets),
        edges=np.hstack([runs.horizontal_edges, runs.vertical_edges]),
        run_components=np.arange(len(runs.start_offsets), dtype=np.int32),
        seam_components=runs.run_indices[is_seam],
    )
    run_lengths = np.diff(runs.start_offsets, append=class_indices.size).astype(np.int32)
    return graph_of_runs.merge_equal_neighbours(), run_lengths, seam_pixels


def _run_iteration(
    paths: Sequence[Path], seams: _SeamIndex, min_area: int, feedback: Feedback
) -> int:
    """Merge each small component into its best neighbour, and return how many parts changed."""
    seams.link_tiles()
    seam_targets = []
    for tile_index, path in enumerate(paths):
        feedback.check_cancelled()
        graph = _ComponentGraph.load(path)
        targets = _find_merge_targets(graph, *seams.get_totals(tile_index, graph), min_area)
        np.save(path.with_suffix(".targets.npy"), targets)
        seam_targets.append(targets[seams.tile_components[tile_index]])
    seam_targets = seams.aggregate_parts(np.maximum, seam_targets)

    merged_count = 0
    for tile_index, path in enumerate(paths):
        feedback.check_cancelled()
        graph = _ComponentGraph.load(path)
        targets = np.load(path.with_suffix(".targets.npy"))
        targets[seams.tile_components[tile_index]] = seam_targets[tile_index]
        areas, is_protected = seams.get_totals(tile_index, graph)
        is_small = (areas < min_area) & ~is_protected
        # Merging only into a higher priority keeps two components from swapping classes. A small
        # protected component never changes, so it is a valid target despite its low priority.
        is_target_higher = targets > _compute_priorities(areas, graph.class_indices)
        is_target_protected = targets >> _CLASS_BITS == 1
        should_merge = is_small & (is_target_higher | is_target_protected)
        if should_merge.any():
            graph.class_indices[should_merge] = targets[should_merge] & _CLASS_MASK
            # An edge between two components that can no longer change is not needed again.
            graph.edges = graph.edges[:, is_small[graph.edges].any(axis=0)]
            graph = graph.merge_equal_neighbours()
            graph.save(path)
            merged_count += int(should_merge.sum())
        seams.add_tile(graph)
    return merged_count


def _find_merge_targets(
    graph: _ComponentGraph, areas: np.ndarray, is_protected: np.ndarray, min_area: int
) -> np.ndarray:
    """Return the highest priority among each component's neighbours in this tile, or 0."""
    # A small protected component is the last choice, and nodata is never a target.
    effective_areas = np.where(is_protected & (areas < min_area), 0, areas)
    priorities = _compute_priorities(effective_areas, graph.class_indices)
    priorities[graph.class_indices == NODATA_CLASS_INDEX] = 0
    targets = np.zeros_like(priorities)
    for components, neighbours in (graph.edges, graph.edges[::-1]):
        np.maximum.at(targets, components, priorities[neighbours])
    return targets


def _compute_priorities(areas: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
    """Return positive integers that order components by area, and then by class."""
    return (areas + 1) << _CLASS_BITS | class_indices
