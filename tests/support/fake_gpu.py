"""A fake GPU for torch. Its tensors report another device, but compute on the CPU.

It enforces the restrictions of real GPUs: operands must share a device, autocast casts matrix
products to float16 as on CUDA, float64 is unsupported as on Apple GPUs, and memory is limited.
"""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten = torch.ops.aten
DEVICE = torch.device("meta")  # the only other device that autograd supports in every build
_AUTOCAST_OPERATORS = {aten.mm, aten.addmm, aten.bmm, aten.baddbmm, aten.convolution}
_INDEXING_OPERATORS = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class FakeGpuTensor(torch.Tensor):
    """A tensor on `DEVICE` whose data is in `cpu_tensor`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, cpu_tensor):
        wrapper = cls._make_wrapper_subclass(
            cls,
            cpu_tensor.shape,
            dtype=cpu_tensor.dtype,
            device=DEVICE,
            strides=cpu_tensor.stride(),
            storage_offset=cpu_tensor.storage_offset(),
        )
        wrapper.cpu_tensor = cpu_tensor
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise AssertionError(f"{func} was called outside the FakeGpu context")


class FakeGpu(TorchDispatchMode):
    """A context in which `DEVICE` behaves like a GPU, on the current thread only.

    Attributes:
        max_tensor_bytes: Allocating a larger tensor raises an out-of-memory error.
        operation_count: Number of operations that have run on `DEVICE`.
    """

    def __init__(self):
        super().__init__()
        self.max_tensor_bytes = float("inf")
        self.operation_count = 0
        self._is_autocast_enabled = False

    @contextmanager
    def autocast(self, *_, enabled=True, **__):
        """Replace `torch.autocast`, which does not support `DEVICE`."""
        self._is_autocast_enabled = enabled
        yield
        self._is_autocast_enabled = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        operator = func.overloadpacket
        target_device = kwargs.get("device")
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        has_gpu_operand = any(isinstance(tensor, FakeGpuTensor) for tensor in tensors)
        if not has_gpu_operand and target_device != DEVICE:
            return func(*args, **kwargs)
        self.operation_count += 1
        if has_gpu_operand:
            _check_same_device(func, args, tensors)

        cpu_args, cpu_kwargs = tree_map_only(
            FakeGpuTensor, lambda tensor: tensor.cpu_tensor, (args, kwargs)
        )
        if target_device:
            cpu_kwargs["device"] = torch.device("cpu")
        if self._is_autocast_enabled and operator in _AUTOCAST_OPERATORS:
            cpu_args = tree_map_only(torch.Tensor, torch.Tensor.half, cpu_args)
        result = func(*cpu_args, **cpu_kwargs)

        is_copy_to_cpu = operator is aten.copy_ and args[0].device != DEVICE
        if result is None or is_copy_to_cpu or target_device not in (None, DEVICE):
            return result
        return return_and_correct_aliasing(func, args, kwargs, tree_map(self._wrap_result, result))

    def _wrap_result(self, value):
        if not torch.is_tensor(value):
            return value
        if value.dtype == torch.float64:
            raise TypeError("This GPU does not support float64")
        if value.nbytes > self.max_tensor_bytes:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return FakeGpuTensor(value)


def _check_same_device(func, args, tensors):
    """Raise if a CPU tensor is mixed with GPU tensors, except as a scalar, an index or a copy."""
    operator = func.overloadpacket
    if operator is aten.copy_:
        return
    index_tensors = tree_leaves(args[1]) if operator in _INDEXING_OPERATORS else []
    for tensor in tensors:
        is_index = any(tensor is index_tensor for index_tensor in index_tensors)
        if tensor.device != DEVICE and tensor.dim() and not is_index:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {func}")
    if operator in _INDEXING_OPERATORS and args[0].device != DEVICE:
        raise RuntimeError(f"Indices should be on the device of the tensor, in {func}")
