"""Connected components, with SciPy as the oracle."""

import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from hsimamba_plugin.geo.grid.components import (
    RunGraph,
    StripComponentLabeller,
    assign_component_indices,
    label_connected_components,
    label_raster_components,
    select_connected_component,
)

SEEDS = pytest.mark.parametrize("seed", range(6))


def make_raster(seed):
    """Return random codes, which include 0 and a negative one, and a random valid mask."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2)
    return rng.choice([0, -7, 300], shape, p=[0.65, 0.25, 0.1]), rng.random(shape) < 0.9


def label_with_scipy(values, valid_mask):
    components = np.zeros(values.shape, int)
    for code in np.unique(values):
        labels, _ = ndimage.label((values == code) & valid_mask)
        components += np.where(labels > 0, labels + components.max(), 0)
    return components


def assert_same_partition(actual, expected):
    pair_count = len(set(zip(actual, expected, strict=True)))
    assert pair_count == len(set(actual)) == len(set(expected))


@SEEDS
def test_label_connected_components_matches_scipy(seed):
    node_count = 200
    edges = np.random.default_rng(seed).integers(0, node_count, (2, 40 * seed))
    graph = sparse.coo_matrix((np.ones(edges.shape[1]), edges), shape=(node_count, node_count))
    _, expected = csgraph.connected_components(graph, directed=False)
    roots = label_connected_components(node_count, *edges)
    lowest_nodes = np.unique(expected, return_index=True)[1]
    np.testing.assert_array_equal(roots, lowest_nodes[expected])


def test_label_connected_components_merges_shuffled_chain():
    chain = np.random.default_rng(0).permutation(5000)
    assert not label_connected_components(len(chain), chain[:-1], chain[1:]).any()


def test_assign_component_indices_follows_lowest_nodes():
    indices, is_root = assign_component_indices(np.array([0, 1, 0, 3, 1]))
    assert indices.tolist() == [0, 1, 0, 2, 1]
    assert is_root.tolist() == [True, True, False, True, False]


def test_run_graph_lists_each_adjacent_pair_once():
    graph = RunGraph.from_raster(np.array([[1, 1, 2, 2], [1, 3, 3, 3]]))
    assert graph.run_indices.tolist() == [[0, 0, 1, 1], [2, 3, 3, 3]]
    assert graph.horizontal_edges.T.tolist() == [[0, 1], [2, 3]]
    assert graph.vertical_edges.T.tolist() == [[0, 2], [0, 3], [1, 3]]


@SEEDS
def test_label_raster_components_matches_scipy(seed):
    values, valid_mask = make_raster(seed)
    actual = label_raster_components(values, valid_mask)
    assert (actual[~valid_mask] == -1).all()
    assert_same_partition(actual[valid_mask], label_with_scipy(values, valid_mask)[valid_mask])


@SEEDS
@pytest.mark.parametrize("strip_height", [1, 7])
def test_strip_component_labeller_matches_scipy(seed, strip_height):
    values, valid_mask = make_raster(seed)
    labeller = StripComponentLabeller()
    strips = [np.s_[row : row + strip_height] for row in range(0, len(values), strip_height)]
    provisional = np.vstack(
        [labeller.label_strip(values[rows], valid_mask[rows]) for rows in strips]
    )
    actual = labeller.resolve_components()[provisional[valid_mask]]
    assert_same_partition(actual, label_with_scipy(values, valid_mask)[valid_mask])


def test_strip_component_labeller_does_not_connect_across_gap():
    strip = np.ones((1, 3), bool)
    labeller = StripComponentLabeller()
    labeller.label_strip(strip, strip)
    labeller.insert_gap()
    labeller.label_strip(strip, strip)
    labeller.label_strip(strip, strip)
    assert labeller.resolve_components().tolist() == [0, 1, 1]


def test_select_connected_component_excludes_diagonal_neighbours():
    mask = np.array([[1, 1, 0], [0, 1, 0], [1, 0, 1]], bool)
    actual = select_connected_component(mask, 0, 0)
    assert actual.astype(int).tolist() == [[1, 1, 0], [0, 1, 0], [0, 0, 0]]
