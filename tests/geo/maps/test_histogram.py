"""Counting a map's classes window by window."""

import numpy as np
import pytest

from hsimamba_plugin.geo.maps.histogram import ClassHistogram
from support import factories


@pytest.mark.parametrize("window_shape", [(100, 1), (101, 2), (302, 3), (557, 5), (900, 7)])
@pytest.mark.parametrize("code_step", [1, 100_000])  # the larger range is counted by sorting
def test_class_histogram_is_independent_of_windows(window_shape, code_step):
    codes = code_step * np.random.default_rng(0).integers(-1, 4, (1700, 7))
    grid = factories.make_grid(1700, 7)
    histogram = ClassHistogram(grid)
    for window in grid.window.split(*window_shape):
        window_codes = codes[window.to_slices(grid.window)]
        histogram.add_window(window, window_codes, window_codes >= 0)

    expected_counts = {code: (codes == code).sum() for code in range(0, 4 * code_step, code_step)}
    assert histogram.pixel_counts == expected_counts
    assert histogram.areas == {code: 100 * count for code, count in expected_counts.items()}
    np.testing.assert_array_equal(histogram.overview, codes[::3, ::3])
    np.testing.assert_array_equal(histogram.overview_valid, codes[::3, ::3] >= 0)
