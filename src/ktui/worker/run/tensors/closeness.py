"""Says whether two runs of one kernel computed the same, but for the order of their roundings."""

from typing import Any

import numpy as np

_LEAST_TOLERANCE = 1e-3
_STEPS_OF_TOLERANCE = 8
"""Lowering reorders sums, so results may differ by this many steps of their type."""
_NARROW_TOLERANCE = 0.02
"""Types whose steps are coarse get this much, or two steps."""


def are_close(first: Any, second: Any, step: float, noise: float = 0.0) -> Any:
    """Takes arrays of float64, and the distance from 1 to the next number in the type that they had.

    `noise` is a difference that is allowed whatever their size.
    """
    tolerance = min(max(_LEAST_TOLERANCE, _STEPS_OF_TOLERANCE * step), max(2 * step, _NARROW_TOLERANCE))
    finite = first[np.isfinite(first)]
    typical = float(np.sqrt(np.mean(finite**2))) if finite.size else 0.0
    return np.isclose(second, first, tolerance, max(noise, tolerance * typical), equal_nan=True)
