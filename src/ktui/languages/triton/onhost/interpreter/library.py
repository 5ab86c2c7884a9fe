"""The functions of NVIDIA's libdevice and AMD's ocml, which Triton's interpreter lacks."""

import re
from collections.abc import Callable
from typing import Any

import numpy
import torch

_PREFIX = re.compile(r"__(?:nv|ocml|triton_hip)_(?:fast_)?|llvm\.")
_SUFFIX = re.compile(r"(?:[._]f(?:16|32|64)|_rn)+$")
_INVERSES = ("cos", "sin", "tan", "cosh", "sinh", "tanh", "tan2")
_AS_IN_NUMPY = (
    "abs", "cbrt", "ceil", "copysign", "cos", "cosh", "exp", "exp2", "expm1", "fabs", "floor", "fmax", "fmin",
    "fmod", "hypot", "isfinite", "isinf", "isnan", "log", "log10", "log1p", "log2", "rint", "signbit", "sin",
    "sinh", "sqrt", "tan", "tanh", "trunc",
)  # fmt: skip


def _through_torch(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda values: function(torch.from_numpy(numpy.array(values))).numpy()


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"a{name}": getattr(numpy, f"arc{name}") for name in _INVERSES},
    **{name: getattr(numpy, name) for name in _AS_IN_NUMPY},
    **{name: _through_torch(getattr(torch, name)) for name in ("erf", "erfc", "erfinv", "lgamma", "rsqrt")},
    "pow": numpy.power,
    "powi": numpy.power,
    "nearbyint": numpy.rint,
    "llrint": numpy.rint,
    "finite": numpy.isfinite,
    "divide": numpy.divide,
    "fdivide": numpy.divide,
    "exp10": lambda values: 10**values,
    "round": lambda values: numpy.trunc(values + numpy.copysign(0.5, values)),
    "fma": lambda x, y, z: x * y + z,
}


def function_for(symbol: str) -> Callable[..., Any]:
    name = _SUFFIX.sub("", _PREFIX.sub("", symbol))
    if (function := _FUNCTIONS.get(name) or _FUNCTIONS.get(name.removesuffix("f"))) is None:
        raise NotImplementedError(f"the library function {symbol}")
    return function
