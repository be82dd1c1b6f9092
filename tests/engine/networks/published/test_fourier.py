import pytest
import torch
from torch.nn import functional

from hsimamba_plugin.engine.networks.published.fourier import (
    compute_kernel_spectrum,
    correlate_image,
)


@pytest.mark.parametrize("kernel_size", [1, 3, 7, 9, 15])
def test_correlate_image_matches_conv2d(kernel_size):
    generator = torch.Generator().manual_seed(0)
    image = torch.randn(3, 31, 42, generator=generator)
    kernel = torch.randn(4, kernel_size, kernel_size, 3, generator=generator)
    expected = functional.conv2d(image, kernel.permute(0, 3, 1, 2)).permute(1, 2, 0)

    actual = correlate_image(image, compute_kernel_spectrum(kernel), kernel_size)

    torch.testing.assert_close(actual, expected, atol=5e-4, rtol=0)
