"""The floats that NumPy lacks. Triton's interpreter would compute on their bits, as integers."""

from typing import Any

import numpy
import torch
import triton.language as tl
from triton.runtime.interpreter import TensorHandle, _get_np_dtype

_NARROW = {
    "bf16": torch.bfloat16,
    "fp8e4nv": torch.float8_e4m3fn,
    "fp8e5": torch.float8_e5m2,
    "fp8e4b8": torch.float8_e4m3fnuz,
    "fp8e5b16": torch.float8_e5m2fnuz,
}
_TF32_BITS = numpy.uint32(0xFFFFE000)


def is_narrow(dtype: Any) -> bool:
    return bool(dtype.is_bf16() or dtype.is_fp8())


def widened(handle: Any) -> Any:
    """Returns its values in a type that NumPy has."""
    dtype = handle.dtype.scalar
    if not is_narrow(dtype):
        return handle.data
    bits = torch.from_numpy(numpy.array(handle.data).view(f"i{handle.data.itemsize}"))
    return bits.view(_torch_type(dtype)).float().numpy()


def rounded(values: Any, dtype: Any, towards_zero: bool = False) -> Any:
    """Returns a handle. As on a device, a tie goes to the even value, and fp8 saturates."""
    kept = _get_np_dtype(dtype)
    if not is_narrow(dtype):
        handle = TensorHandle(values.astype(kept, copy=False), dtype)
    else:
        wide, narrow = torch.from_numpy(numpy.array(values, numpy.float32)), _torch_type(dtype)
        if dtype.is_fp8():
            wide = wide.clamp(torch.finfo(narrow).min, torch.finfo(narrow).max)
        bits = wide.to(narrow).view(torch.uint8 if dtype.is_fp8() else torch.int16)
        handle = TensorHandle(bits.numpy().view(kept), dtype)
    if towards_zero:
        went_up = numpy.abs(widened(handle).astype(values.dtype)) > numpy.abs(values)
        handle = TensorHandle((handle.data.view(f"u{kept.itemsize}") - went_up).view(kept), dtype)
    return handle


def as_tf32(values: Any) -> Any:
    """Tensor cores drop the last 13 bits of an fp32 operand."""
    return (values.view(numpy.uint32) & _TF32_BITS).view(numpy.float32)


def for_summing(handle: Any) -> Any:
    values = widened(handle)
    return values.astype(numpy.float32) if handle.dtype.scalar == tl.float16 else values


def _torch_type(dtype: Any) -> Any:
    if dtype.name not in _NARROW:
        raise NotImplementedError(f"the type {dtype.name}")
    return _NARROW[dtype.name]
