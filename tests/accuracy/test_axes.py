import numpy as np
import pytest

from hsimamba_plugin.accuracy.axes import compute_ticks, split_contiguous_bands


def test_compute_ticks_returns_round_numbers():
    assert compute_ticks(400, 2500, 5) == [500, 1000, 1500, 2000, 2500]
    assert compute_ticks(0.03, 0.62, 4) == pytest.approx([0.2, 0.4, 0.6])


def test_compute_ticks_respects_min_step():
    assert compute_ticks(0, 2, 5, min_step=1) == [0, 1, 2]


def test_compute_ticks_returns_one_tick_for_empty_range():
    assert compute_ticks(3.5, 3.5, 5) == [3.5]


@pytest.mark.parametrize(
    ("band_indices", "positions", "expected"),
    [
        pytest.param([0, 1, 3, 4], [400, 410, 430, 440], [[0, 1], [2, 3]], id="ascending"),
        pytest.param([0, 1, 3, 4], [440, 430, 410, 400], [[3, 2], [1, 0]], id="descending"),
        pytest.param([0, 1, 2, 3], [900, 920, 910, 930], [[0, 2, 1, 3]], id="detector_overlap"),
        pytest.param([0, 1, 2], [480, 560, 2200], [[0, 1, 2]], id="multispectral"),
        pytest.param(
            range(40),
            [*range(20), *range(50, 70)],
            [[*range(20)], [*range(20, 40)]],
            id="bands_removed_from_file",
        ),
        pytest.param([7], [500], [[0]], id="single_band"),
    ],
)
def test_split_contiguous_bands_splits_at_missing_bands(band_indices, positions, expected):
    runs = split_contiguous_bands(np.array(band_indices), np.array(positions, float))
    assert [run.tolist() for run in runs] == expected
