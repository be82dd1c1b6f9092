"""The plot of class signatures."""

import numpy as np
import pytest
from qgis.PyQt.QtGui import QColor, QPalette

from hsimamba_plugin.gui.widgets.spectral_plot import Curve, SpectralPlot
from hsimamba_plugin.workflows.labelling.signatures import SpectralSignature
from hsimamba_plugin.workflows.labelling.spectrum_reader import SpectralAxis


@pytest.fixture
def dark_image(qgis_app):
    """A red curve with a gap from 500 to 900 nm, drawn again after a change to a dark palette."""
    plot = SpectralPlot()
    plot.resize(300, plot.height())
    segments = [np.array([0, 1]), np.array([2, 3])]
    axis = SpectralAxis(np.array([400.0, 500, 900, 1000]), "nm", segments)
    signature = SpectralSignature(pixel_count=9, mean=np.ones(4), std=np.ones(4))
    plot.show_classes(axis, [Curve(signature, "red", is_highlighted=True)], np.ones(1))
    plot.grab()  # caches the background in the light palette
    plot.setPalette(QPalette(QColor("black")))
    return plot.grab().toImage()


def get_column_colors(image, x):
    return [image.pixelColor(x, y) for y in range(image.height())]


def test_plot_leaves_gap_between_segments(dark_image):
    assert any(color.red() > 200 > color.green() for color in get_column_colors(dark_image, 40))
    assert all(color.red() == color.green() for color in get_column_colors(dark_image, 160))


def test_plot_draws_light_text_after_change_to_dark_palette(dark_image):
    unit_label_colors = [
        color for x in range(280, 300) for color in get_column_colors(dark_image, x)
    ]
    assert any(color.green() > 150 for color in unit_label_colors)
