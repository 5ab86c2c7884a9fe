"""TileLang's types in NumPy, and conversions that round as a GPU does."""

import functools
import re
from typing import Any

import ml_dtypes
import numpy as np

from ktui.languages.tilelang.onhost.simulator.ir import UnmodelledError

Value = Any
"""A NumPy scalar, or an array with one axis for each of a `Lanes`."""

_ALIASES = {
    "float8_e4m3": "float8_e4m3fn",
    "custom[tfloat32]": "float32",
    "tfloat32": "float32",
    "bool8": "bool",
    "uint1": "bool",
}
_NIBBLES = ("float4_e2m1fn", "int4", "uint4")
_ONE_THREADS_WORK = 1 << 18
_TF32_BITS = np.uint32(0xFFFFE000)


@functools.cache
def split_type(dtype: str) -> tuple[np.dtype[Any], int]:
    """Returns the type of one element, and how many of them a value has."""
    vector = re.fullmatch(r"(.+?)_?x(\d+)", dtype)
    name, width = (vector[1], int(vector[2])) if vector else (dtype, 1)
    name = _ALIASES.get(name, name)
    if re.fullmatch(r"bool|u?int(8|16|32|64)|float(16|32|64)", name):
        return np.dtype(name), width
    if (name in _NIBBLES or name.startswith(("bfloat16", "float8"))) and hasattr(ml_dtypes, name):
        return np.dtype(getattr(ml_dtypes, name)), width
    raise UnmodelledError(f"the type {dtype}")


def element_type(dtype: str) -> np.dtype[Any]:
    return split_type(dtype)[0]


@functools.cache
def bits_of(dtype: np.dtype[Any]) -> int:
    return 4 if dtype.name in _NIBBLES else 8 * dtype.itemsize


@functools.cache
def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


@functools.cache
def wide_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Returns the type in which arithmetic on this one is done."""
    if is_float(dtype):
        return np.dtype(np.float32) if dtype.itemsize < 4 else dtype
    return np.dtype(np.int8) if bits_of(dtype) == 4 else dtype


@functools.cache
def unsigned_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"u{dtype.itemsize}")


def widened(value: Value) -> Value:
    wide = wide_type(value.dtype)
    return value if wide == value.dtype else value.astype(wide)


def as_bits(value: Value) -> Value:
    return np.asarray(value).view(unsigned_type(value.dtype))


def cast(value: Value, dtype: np.dtype[Any]) -> Value:
    """Floats of 8 bits or fewer saturate, and so does a float that becomes an integer."""
    if value.dtype == dtype:
        return value
    value = widened(value)
    if is_float(dtype) and dtype.itemsize == 1:
        if "e8m0" in dtype.name:
            return _to_exponent(value, dtype)
        largest = np.float32(ml_dtypes.finfo(dtype).max)
        value = np.clip(value.astype(np.float32), -largest, largest)
    elif is_float(value.dtype) and not is_float(dtype) and dtype.kind != "b":
        # The conversion gives 32 bits or more, and a narrower type keeps the low ones.
        whole = np.dtype(f"{'u' if dtype.kind == 'u' else 'i'}{max(4, dtype.itemsize)}")
        limits, exact = np.iinfo(whole), np.nan_to_num(value.astype(np.float64))
        inside = np.maximum(exact, limits.min).astype(whole)
        value = np.where(exact >= limits.max, whole.type(limits.max), inside)[()]
    return value.astype(dtype)


def _to_exponent(value: Value, dtype: np.dtype[Any]) -> Value:
    """CUDA's conversion to a scale rounds up to a power of two."""
    bits = as_bits(np.abs(value.astype(np.float32)))
    exponent = np.minimum((bits + np.uint32(0x7FFFFF)) >> np.uint32(23), 254)
    return np.where(np.isnan(value), 255, exponent).astype(np.uint8).view(dtype)[()]


def as_tf32(value: Value) -> Value:
    """A tensor core ignores the low 13 bits of an fp32 operand."""
    return (as_bits(value) & _TF32_BITS).view(np.float32)


def reinterpreted(value: Value, source: str, dtype: str, rank: int) -> Value:
    """The last axis holds a vector's elements, and so it may change in length."""
    (old, old_width), (new, width) = split_type(source), split_type(dtype)
    if old_width == width:
        return np.asarray(value).view(new)[()]
    shape = (*(np.shape(value) or (1,) * rank)[:-1], old_width)
    packed: Value = np.ascontiguousarray(np.broadcast_to(value, shape)).view(np.uint8)
    if bits_of(old) == 4:
        packed = (packed[..., ::2] & 15) | (packed[..., 1::2] << 4)
    if bits_of(new) == 4:
        packed = np.stack([packed & 15, packed >> 4], -1).reshape(*shape[:-1], -1)
    return packed.view(new)


def matrix_product(left: Value, right: Value, start: Value, dtype: np.dtype[Any], step: int) -> Value:
    """Returns `start + left @ right`. A narrow accumulator is rounded after every `step` terms."""
    if not is_float(dtype):
        product = _multiplied(widened(left).astype(np.float64), widened(right).astype(np.float64))
        return (product.astype(np.int64) + start).astype(dtype)
    left, right = (widened(side).astype(wide_type(dtype), copy=False) for side in (left, right))
    if dtype.itemsize >= 4:
        return _multiplied(left, right) + start
    for first in range(0, left.shape[-1], step):
        terms = slice(first, first + step)
        start = cast(_multiplied(left[..., terms], right[..., terms, :]) + widened(start), dtype)
    return start


def _multiplied(left: Value, right: Value) -> Value:
    """OpenBLAS would start threads for a large tile, which on a busy host cost far more than they save."""
    rows = left.shape[-2]
    while rows % 2 == 0 and rows * left.shape[-1] * right.shape[-1] > _ONE_THREADS_WORK:
        rows //= 2
    slabs = left.reshape(*left.shape[:-2], -1, rows, left.shape[-1])
    product = slabs @ np.ascontiguousarray(right)[..., None, :, :]
    return product.reshape(*product.shape[:-3], left.shape[-2], -1)
