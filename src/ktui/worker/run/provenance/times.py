"""The number that a timer gives the script when nothing was timed."""

import math
from collections.abc import Callable
from typing import Any

_ARITHMETIC = "add radd sub rsub mul rmul truediv rtruediv pow rpow neg abs"
_DECISIONS = "lt le gt ge eq ne bool float"


class StubbedTime(float):
    """A NaN that tells when the script decides something by it, or by what it has computed from it.

    NumPy and `math` turn it into a plain NaN unseen.
    """

    on_use: Callable[[], None]

    def __new__(cls, on_use: Callable[[], None]) -> "StubbedTime":
        time = super().__new__(cls, math.nan)
        time.on_use = on_use
        return time

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return float, ("nan",)

    def __round__(self, digits: Any = None) -> Any:
        return super().__round__() if digits is None else self


def _arithmetic(name: str) -> Callable[..., Any]:
    def method(time: StubbedTime, *others: Any) -> Any:
        return NotImplemented if getattr(float, name)(time, *others) is NotImplemented else time

    return method


def _decision(name: str) -> Callable[..., Any]:
    def method(time: StubbedTime, *others: Any) -> Any:
        time.on_use()
        return getattr(float, name)(time, *others)

    return method


for _name in _ARITHMETIC.split():
    setattr(StubbedTime, f"__{_name}__", _arithmetic(f"__{_name}__"))
for _name in _DECISIONS.split():
    setattr(StubbedTime, f"__{_name}__", _decision(f"__{_name}__"))
