"""Cross-correlation with large kernels by the overlap-save method.

The image is cut into overlapping square blocks, which are multiplied by the kernel in the frequency
domain. A 7 x 7 kernel then needs an eighth of the multiplications. The Fourier transforms are
matrix products, which every device supports and which are fastest at this block size.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional


def compute_kernel_spectrum(kernel: Tensor) -> Tensor:
    """Return the Fourier transform of a kernel, in the layout that `correlate_image` expects.

    Args:
        kernel: Shape (output, row, column, input), with as many rows as columns.

    Returns:
        Shape (frequency, 2 * input, output): the cosine coefficients, then the sine coefficients.
    """
    kernel_size = kernel.shape[1]
    block_size = _get_block_size(kernel_size)
    basis = torch.stack(_build_fourier_basis(block_size, kernel.device), 1)
    basis = basis.unflatten(2, (block_size, block_size))[..., :kernel_size, :kernel_size]
    return torch.tensordot(basis, kernel.permute(1, 2, 3, 0), 2).flatten(1, 2)


def correlate_image(values: Tensor, kernel_spectrum: Tensor, kernel_size: int) -> Tensor:
    """Return the cross-correlation of an image with a kernel, without padding.

    Args:
        values: The image, shape (input, row, column).
        kernel_spectrum: The result of `compute_kernel_spectrum`.
        kernel_size: Side of the kernel, in pixels.

    Returns:
        Shape (row - kernel_size + 1, column - kernel_size + 1, output).
    """
    block_size = _get_block_size(kernel_size)
    step = block_size - kernel_size + 1  # the side of a block's valid output
    output_height = values.shape[1] - kernel_size + 1
    output_width = values.shape[2] - kernel_size + 1
    padded = functional.pad(values, (0, -output_width % step, 0, -output_height % step))
    blocks = padded.unfold(1, block_size, step).unfold(2, block_size, step).permute(3, 4, 1, 2, 0)
    block_rows, block_cols = blocks.shape[2:4]

    cosines, sines = _build_fourier_basis(block_size, values.device)
    flat_blocks = blocks.reshape(block_size * block_size, -1)
    cosine_terms = (cosines @ flat_blocks).unflatten(1, (block_rows * block_cols, -1))
    sine_terms = (sines @ flat_blocks).unflatten(1, (block_rows * block_cols, -1))

    # A complex multiplication, written as a real matrix product.
    real_rows = torch.cat([cosine_terms, sine_terms], 2)
    imaginary_rows = torch.cat([sine_terms, -cosine_terms], 2)
    products = torch.bmm(torch.cat([real_rows, imaginary_rows], 1), kernel_spectrum)

    # Each frequency also represents its conjugate, unless the two coincide.
    multiplicities = torch.where(sines.abs().amax(1) > 1e-3, 2, 1)[:, None, None]
    inverse_basis = torch.stack([cosines, sines], 1) * (multiplicities / block_size**2)
    inverse_basis = inverse_basis.view(-1, block_size, block_size)[:, :step, :step]
    outputs = inverse_basis.flatten(1).T @ products.view(2 * len(cosines), -1)
    outputs = outputs.view(step, step, block_rows, block_cols, -1).permute(2, 0, 3, 1, 4)
    return outputs.reshape(block_rows * step, block_cols * step, -1)[:output_height, :output_width]


def _get_block_size(kernel_size: int) -> int:
    return 16 if kernel_size <= 7 else 24


def _build_fourier_basis(block_size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the cosines and sines (frequency, pixel), with one frequency per conjugate pair."""
    coordinates = torch.cartesian_prod(torch.arange(block_size), torch.arange(block_size))
    conjugate_indices = (-coordinates % block_size) @ torch.tensor([block_size, 1])
    frequencies = coordinates[torch.arange(block_size * block_size) <= conjugate_indices]
    angles = (frequencies @ coordinates.T % block_size) * (2 * math.pi / block_size)
    return angles.cos().to(device), angles.sin().to(device)
