import base64

import numpy as np
import pytest

from hsimamba_plugin.accuracy.report.charts import (
    build_learning_charts,
    build_spectra_chart,
    encode_map_png,
)
from hsimamba_plugin.accuracy.report.content import ClassSpectra, LearningCurve
from support import factories


def test_encode_map_png_uses_class_colors_and_transparent_nodata(tmp_path):
    uri = encode_map_png(np.array([[0, 1, -1], [1, 1, 0]]), ["#102030", "#ff8000"])
    path = tmp_path / "map.png"
    path.write_bytes(base64.b64decode(uri.split(",")[1]))
    rgba = factories.read_raster(path)
    assert rgba.shape == (4, 2, 3)
    assert rgba[:, 0].T.tolist() == [[16, 32, 48, 255], [255, 128, 0, 255], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("band_indices", "wavelengths", "expected_segment_count"),
    [
        (np.r_[0:5, 8:12], None, 2),
        (np.arange(80), np.r_[400:800:10, 1000:1400:10][::-1], 2),
        (np.arange(6), [480, 560, 660, 860, 1600, 2200], 1),
    ],
)
def test_spectra_chart_breaks_line_at_missing_bands(
    band_indices, wavelengths, expected_segment_count
):
    mean = np.stack([np.ones(len(band_indices)), np.full(len(band_indices), np.nan)])
    (panel,) = build_spectra_chart(ClassSpectra(band_indices, wavelengths, mean, 0 * mean))[
        "panels"
    ]
    assert panel["line"].count("M") == expected_segment_count


def test_learning_charts_draw_single_epoch_as_dot():
    loss_chart, accuracy_chart = build_learning_charts(LearningCurve([2.0], [0.25]))
    assert loss_chart["line"] == "M1000,0h0"
    assert accuracy_chart["line"] == "M1000,750h0"
