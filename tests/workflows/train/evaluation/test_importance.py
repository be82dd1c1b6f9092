from pathlib import Path

import numpy as np
import pytest

from hsimamba_plugin.modelcard import ModelBands
from hsimamba_plugin.workflows.train.evaluation.importance import split_band_ranges
from support import factories
from support.runner import WorkflowRunner

WAVELENGTHS = 400.0 + 20 * np.arange(100)


def make_polygons(row):
    return [(factories.make_box_wkt(row, 3 + 16 * index, 6, 6), index + 1) for index in range(3)]


def test_split_band_ranges_respects_gaps_and_isolates_auxiliary_bands():
    used = [*range(25), *range(30, 45), 45]
    ones = [1.0] * len(used)
    bands = ModelBands(46, used, None, None, ones, ones, ones, ones, layers=["height"])
    band_ranges = split_band_ranges(bands)
    assert [index for band_range in band_ranges for index in band_range] == list(range(41))
    assert max(map(len, band_ranges)) == 2
    assert not any({24, 25} <= set(band_range) for band_range in band_ranges)
    assert band_ranges[-1] == [40]


@pytest.mark.slow
@pytest.mark.parametrize(("start", "has_validation"), [(900, False), (1900, True)])
def test_importance_peaks_in_only_discriminative_range(tmp_path, start, has_validation):
    runner = WorkflowRunner(tmp_path)
    _, truth = factories.make_scene(48, 48, bands=1)
    background, _ = factories.make_scene(48, 48, bands=100, classes=1)
    absorption = np.exp(-(((WAVELENGTHS[:, None, None] - start - 40) / 30) ** 2))
    cube = background * (1 - 0.06 * (truth - 1) * absorption)
    runner.train(
        runner.write_image(cube.astype(np.uint16), wavelengths=WAVELENGTHS),
        make_polygons(row=2) + make_polygons(row=20),
        validation=make_polygons(row=40) if has_validation else None,
        folds=2,
        epochs=None,
    )
    importance = runner.report["importance"]
    for importances in (importance["overall"], *importance["losses"]):
        assert importance["ranges"][np.argmax(importances)] == [start, start + 80]
        assert np.sort(importances)[-2] < max(importances) / 2
    page = Path(runner.reports.html).read_text("utf-8")
    assert f"depends most on {start:,} to {start + 80:,} nm" in page
