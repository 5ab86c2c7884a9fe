"""Floating-point formats, and rounding to them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ktui.model.errors import InputError


@dataclass(frozen=True)
class NumberFormat:
    name: str
    fraction_bits: int
    least_exponent: int
    """Of a normal number."""
    largest: float
    aliases: tuple[str, ...] = ()

    @property
    def epsilon(self) -> float:
        """The distance from 1 to the next number."""
        return 2.0**-self.fraction_bits

    def round(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """To nearest, ties to even, with subnormals. What overflows becomes infinite."""
        exponents = np.maximum(np.frexp(values)[1] - 1, self.least_exponent) - self.fraction_bits
        rounded = np.ldexp(np.rint(np.ldexp(values, -exponents)), exponents)
        return np.where(np.abs(rounded) > self.largest, np.copysign(np.inf, values), rounded)


_FP8_E4M3 = ("fp8", "float8", "e4m3", "float8_e4m3", "float8_e4m3fn", "float8_e4m3fnuz", "fp8e4m3")
FORMATS = (
    NumberFormat("fp8_e5m2", 2, -14, 57344.0, ("e5m2", "float8_e5m2", "float8_e5m2fnuz", "fp8e5m2")),
    NumberFormat("fp8_e4m3", 3, -6, 448.0, _FP8_E4M3),
    NumberFormat("bf16", 7, -126, (2 - 2**-7) * 2.0**127, ("bfloat16",)),
    NumberFormat("fp16", 10, -14, 65504.0, ("float16", "half", "f16")),
    NumberFormat("tf32", 10, -126, (2 - 2**-10) * 2.0**127, ("tfloat32",)),
    NumberFormat("fp32", 23, -126, (2 - 2**-23) * 2.0**127, ("float32", "float", "f32")),
    NumberFormat("fp64", 52, -1022, float(np.finfo(np.float64).max), ("float64", "double", "f64")),
)
_BY_NAME = {name: entry for entry in FORMATS for name in (entry.name, *entry.aliases)}


def known_format(name: str) -> NumberFormat | None:
    return _BY_NAME.get(name.strip().lower().replace("-", "_").removeprefix("torch."))


def find_format(name: str) -> NumberFormat:
    found = known_format(name)
    if found is None:
        names = ", ".join(entry.name for entry in FORMATS)
        raise InputError(f"{name!r} is not a floating-point type that ktui knows.", f"Choose from {names}.")
    return found
