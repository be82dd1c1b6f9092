import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hsimamba_plugin.core.window import Window, get_mask_window

IMAGE = Window(0, 0, 40, 40)
OFFSETS = st.integers(0, 20)
SIZES = st.integers(1, 20)
WINDOWS = st.builds(Window, OFFSETS, OFFSETS, SIZES, SIZES)


def rasterize_window(window):
    coverage = np.zeros((IMAGE.height, IMAGE.width), int)
    coverage[window.to_slices(IMAGE)] = 1
    return coverage


@given(WINDOWS, WINDOWS)
def test_intersect_equals_product_of_masks(first, second):
    expected = rasterize_window(first) * rasterize_window(second)
    np.testing.assert_array_equal(rasterize_window(first.intersect(second)), expected)


@given(WINDOWS, WINDOWS)
def test_from_union_equals_bounding_window_of_masks(first, second):
    mask = rasterize_window(first) + rasterize_window(second) > 0
    assert Window.from_union([first, second]) == get_mask_window(mask, IMAGE)


@given(WINDOWS, SIZES, SIZES)
def test_split_partitions_window_along_block_boundaries(window, height, width):
    parts = window.split(height, width)
    np.testing.assert_array_equal(sum(map(rasterize_window, parts)), rasterize_window(window))
    for part in parts:
        assert part.row // height == (part.bottom - 1) // height
        assert part.col // width == (part.right - 1) // width
