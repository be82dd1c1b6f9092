"""Array operations that accept both numpy arrays and torch tensors.

On the CPU, inference is as fast with numpy as with torch, and numpy loads in a tenth of the time.
The default network's forward pass therefore uses these functions, and torch is loaded only for
training, for a GPU, or for the other networks.
"""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, TypeVar

import numpy as np

Array = Any  # a numpy array or a torch tensor
Item = TypeVar("Item")
Result = TypeVar("Result")
CPU = "cpu"
_MIN_LOGIT = -30.0  # lower values lead to denormal numbers, which are slow


class Backend:
    """Places arrays on a device and schedules work there. This base class uses numpy.

    Attributes:
        device: The device, as torch names it.
    """

    device = CPU

    def from_numpy(self, array: np.ndarray) -> Array:
        """Return `array` as an array of this backend, which may share its memory."""
        return array

    def parallel_map(
        self, executor: Executor, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return the result of `function` for each of `items`, using the threads of `executor`.

        One thread per item is faster than parallelising each array operation.
        """

        def call_without_warnings(item: Item) -> Result:
            with np.errstate(all="ignore"):  # a pixel that overflows is mapped as nodata
                return function(item)

        return list(executor.map(call_without_warnings, items))

    def get_tile_size(self, cpu_tile_size: int) -> int:
        """Return the tile side, in pixels, for a network that uses `cpu_tile_size` on the CPU."""
        return cpu_tile_size


def get_array_namespace(array: Array) -> Any:
    """Return the module, numpy or torch, that `array` belongs to."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def is_on_cpu(array: Array) -> bool:
    """Return whether `array` is in main memory, where cache-sized chunks compute faster."""
    return isinstance(array, np.ndarray) or array.is_cpu


def to_numpy(array: Array) -> np.ndarray:
    """Return `array` as a numpy array, which may share its memory."""
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()


def allocate_like(template: Array, *shape: int) -> Array:
    """Return an uninitialised array of `shape` with the data type and device of `template`."""
    if isinstance(template, np.ndarray):
        return np.empty(shape, template.dtype)
    return template.new_empty(shape)


def copy_as_float32(array: Array) -> Array:
    """Return a float32 copy of `array` with the same memory order."""
    if isinstance(array, np.ndarray):
        return array.astype(np.float32)
    return array.to(get_array_namespace(array).float32, copy=True)


def fill_where(array: Array, mask: Array, value: float) -> None:
    """Set `array` to `value`, in place, wherever the broadcast `mask` is true."""
    if isinstance(array, np.ndarray):
        np.copyto(array, value, casting="unsafe", where=mask)
    else:
        array.masked_fill_(mask, value)


def add_product(addend: Array, left: Array, right: Array) -> Array:
    """Return `addend + left * right`."""
    if not isinstance(addend, np.ndarray):
        return addend.addcmul(left, right)
    result = left * right
    result += addend
    return result


def apply_affine(weight: Array, values: Array, bias: Array, out: Array = None) -> Array:
    """Return `weight @ values + bias`, written to `out` if it is given."""
    if not isinstance(values, np.ndarray):
        return get_array_namespace(values).addmm(bias, weight, values, out=out)
    result = np.matmul(weight, values, out=out)
    result += bias
    return result


def apply_hard_swish(values: Array) -> Array:
    """Return the hard swish of `values`, a cheap approximation of SiLU (Howard et al. 2019)."""
    if not isinstance(values, np.ndarray):
        return get_array_namespace(values).nn.functional.hardswish(values)
    result = values.clip(-3, 3)
    result += 3
    result *= values
    result *= 1 / 6
    return result


def apply_clipped_exp(logits: Array) -> Array:
    """Exponentiate the non-positive `logits` in place, with a floor that avoids denormals."""
    xp = get_array_namespace(logits)
    return xp.exp(xp.clip(logits, _MIN_LOGIT, 0, out=logits), out=logits)


def compute_softmax(logits: Array, out: Array = None) -> Array:
    """Return the softmax of `logits` along the first axis, written to `out` if it is given."""
    xp = get_array_namespace(logits)
    exp_logits = apply_clipped_exp(logits - xp.amax(logits, 0))
    return xp.multiply(exp_logits, 1 / exp_logits.sum(0), out=exp_logits if out is None else out)


def find_argmax_uint8(values: Array, max_values: Array) -> Array:
    """Return the index of the maximum along the first axis; the last index in a tie.

    This is several times faster than `argmax` along that axis.

    Args:
        values: Array whose first axis has at most 256 entries.
        max_values: The maximum of `values` along that axis.
    """
    xp = get_array_namespace(values)
    device_kwargs = {} if xp is np else {"device": values.device}
    indices = xp.arange(len(values), dtype=xp.uint8, **device_kwargs)
    indices = indices.reshape(-1, *[1] * max_values.ndim)
    return xp.amax((values == max_values).view(xp.uint8) * indices, 0)


def get_sliding_windows(values: Array, length: int, step: int) -> Array:
    """Return a view of `values` whose last axis is split into windows.

    Args:
        values: Array of shape (..., n).
        length: Number of elements in a window.
        step: Distance between the starts of consecutive windows.

    Returns:
        A view of shape (..., window, length).
    """
    if not isinstance(values, np.ndarray):
        return values.unfold(-1, length, step)
    return np.lib.stride_tricks.sliding_window_view(values, length, -1)[..., ::step, :]
