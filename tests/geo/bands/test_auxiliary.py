import numpy as np
import pytest
from scipy import ndimage

from hsimamba_plugin.core.window import Window
from hsimamba_plugin.geo.bands.auxiliary import count_undeclared_auxiliary_bands
from hsimamba_plugin.protocol import ImageSample
from support import factories

CUBE = factories.make_scene()[0]


@pytest.mark.parametrize(
    "extra_band_count, smoothing_sigma, expected", [(0, 0, 0), (1, 0, 0), (1, 2, 1), (2, 2, 2)]
)
def test_count_undeclared_auxiliary_bands_counts_only_smooth_independent_bands(
    extra_band_count, smoothing_sigma, expected
):
    noise = np.random.default_rng(1).normal(size=(extra_band_count, 40, 40))
    extra_bands = ndimage.gaussian_filter(noise, (0, smoothing_sigma, smoothing_sigma))
    pixels = np.concatenate([CUBE, extra_bands])
    sample = ImageSample(0, Window(0, 0, 40, 40), pixels, np.ones((40, 40), bool))
    assert count_undeclared_auxiliary_bands([sample]) == expected
