"""The operations that depend on their operands alone. Narrow floats are widened first, and rounded after."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ktui.languages.tilelang.onhost.simulator.numbers import Value, as_bits, is_float


def _divide(left: Value, right: Value) -> Value:
    return left / right if is_float(left.dtype) else (left - np.fmod(left, right)) // right


def _erf(value: Value) -> Value:
    with torch._C.DisableTorchFunction():
        return torch.erf(torch.from_numpy(np.array(value))).numpy()[()]


def _fused(left: Value, right: Value, addend: Value) -> Value:
    if not is_float(left.dtype):
        return left * right + addend
    return left.astype(np.float64) * right + addend


def _popcount(value: Value) -> Value:
    octets = np.ascontiguousarray(as_bits(value)[..., None]).view(np.uint8)
    return np.unpackbits(octets, axis=-1).sum(-1)


def _leading_zeros(value: Value) -> Value:
    bits = as_bits(value)
    for step in range(3 + int(math.log2(bits.itemsize))):
        bits = bits | (bits >> bits.dtype.type(1 << step))
    return _popcount(~bits)


def _first_set(value: Value) -> Value:
    bits = as_bits(value)
    return np.where(bits == 0, 0, _popcount(bits ^ (bits - bits.dtype.type(1))))[()]


def _round_away(value: Value) -> Value:
    whole = np.trunc(value)
    return whole + np.copysign(np.abs(value - whole) >= 0.5, value).astype(value.dtype)


def _half_towards_zero(value: Value) -> Value:
    nearest = value.astype(np.float16)
    return np.where(np.abs(nearest) > np.abs(value), np.nextafter(nearest, np.float16(0)), nearest)[()]


def _pack_halves(low: Value, high: Value) -> Value:
    return as_bits(low).astype(np.uint32) | (as_bits(high).astype(np.uint32) << np.uint32(16))


_SAME_NAME = (
    "sin cos tan sinh cosh tanh exp exp2 log log2 log10 log1p sqrt fabs fmod floor ceil trunc hypot copysign "
    "isnan isinf isfinite ldexp nextafter bitwise_and bitwise_or bitwise_xor bitwise_not"
)

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
    },
    **dict.fromkeys(("Add", "add2"), np.add),
    **dict.fromkeys(("Sub", "sub2"), np.subtract),
    **dict.fromkeys(("Mul", "mul2", "fmul"), np.multiply),
    # The device's minimum and maximum ignore a NaN, unless they are asked not to.
    **dict.fromkeys(("Min", "min2"), np.fmin),
    **dict.fromkeys(("Max", "max2"), np.fmax),
    **dict.fromkeys(("min_nan", "min2_nan"), np.minimum),
    **dict.fromkeys(("max_nan", "max2_nan"), np.maximum),
    **dict.fromkeys(("round", "nearbyint"), np.rint),
    **dict.fromkeys(("fma", "fma2"), _fused),
    **dict.fromkeys(("likely", "Broadcast", "tvm_thread_invariant"), lambda value, *_: value),
    "Div": _divide,
    "Mod": np.fmod,
    "FloorDiv": np.floor_divide,
    "FloorMod": np.mod,
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
    "Not": np.logical_not,
    "abs2": np.abs,
    "shift_left": lambda value, count: np.left_shift(value, count.astype(value.dtype)),
    "shift_right": lambda value, count: np.right_shift(value, count.astype(value.dtype)),
    "pow": np.power,
    "pow_of_int": lambda value, power: np.power(value, power.astype(value.dtype)),
    "exp10": lambda value: np.power(value.dtype.type(10), value),
    "rsqrt": lambda value: np.reciprocal(np.sqrt(value)),
    "sigmoid": lambda value: np.reciprocal(value.dtype.type(1) + np.exp(-value)),
    "fast_rcp": np.reciprocal,
    "erf": _erf,
    "round_ties_away_from_zero": _round_away,
    "__float2half_rz": _half_towards_zero,
    "popcount": _popcount,
    "clz": _leading_zeros,
    "__ffs": _first_set,
    "large_uint_imm": lambda low, high: np.uint64(int(high) << 32 | int(low)),
}
FUNCTIONS.update({f"__{name}": FUNCTIONS[name] for name in ("exp", "exp10", "log", "log2", "log10")})
FUNCTIONS.update({f"__{name}": FUNCTIONS[name] for name in ("sin", "cos", "tan")})

C_OPERATORS = frozenset(
    ("Add", "Sub", "Mul", "Div", "Mod", "FloorDiv", "FloorMod", "shift_left", "shift_right")
) | {f"bitwise_{name}" for name in ("and", "or", "xor", "not")}

ON_BITS: dict[str, Callable[..., Any]] = {"pack_b16": _pack_halves}
"""These take their operands as they are."""

ROUNDED_TO_NEAREST = {
    "ieee_add": "Add",
    "ieee_sub": "Sub",
    "ieee_mul": "Mul",
    "ieee_fdiv": "Div",
    "ieee_fmaf": "fma",
    "ieee_frcp": "fast_rcp",
    "ieee_fsqrt": "sqrt",
    "ieee_frsqrt": "rsqrt",
}
"""What each IEEE intrinsic is in the mode `rn`."""

COMBINERS: dict[str, np.ufunc] = {
    "sum": np.add,
    "add": np.add,
    "max": np.fmax,
    "min": np.fmin,
    "maxnan": np.maximum,
    "minnan": np.minimum,
    "bitand": np.bitwise_and,
    "bitor": np.bitwise_or,
    "or": np.bitwise_or,
    "bitxor": np.bitwise_xor,
}
"""The operators of reductions, scans and atomics."""
