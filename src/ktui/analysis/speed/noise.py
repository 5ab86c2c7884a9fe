"""Whether one time really differs from another."""

from dataclasses import dataclass
from typing import Literal

from ktui.model.kernel import Timing, Turns

# Clocks and the addresses of its tensors move a kernel's median this far from one process to the next.
_DRIFT_SHARE, _DRIFT_MS = 0.02, 0.0002
_DISTURBED_SHARE = 0.1
# In turns, only the places of the two in memory differ.
_TURNS_SHARE, _TURNS_MS = 0.01, 0.0001


@dataclass(frozen=True)
class TimeChange:
    verdict: Literal["faster", "slower", "same"]
    fraction: float
    """Of the earlier time. It is positive for a longer one."""
    noise: float
    """The fraction up to which a change says nothing."""


def time_change(before: Timing, after: Timing, is_same_code: bool = False) -> TimeChange | None:
    """Returns `None` for times of unlike runs, and for that of one launch, whose noise is unknown."""
    if not after.comparable(before) or min(before.samples, after.samples) < 2:
        return None
    is_disturbed = any(one.contended or one.throttled for one in (before, after))
    # The same code can still be slower on other values, but a small change is then surely the device's.
    share = _DISTURBED_SHARE if is_disturbed or is_same_code else _DRIFT_SHARE
    return _beyond_noise(before, after, max(share * before.median_ms, _DRIFT_MS))


def change_in_turns(turns: Turns) -> TimeChange:
    return _beyond_noise(turns.before, turns.after, max(_TURNS_SHARE * turns.before.median_ms, _TURNS_MS))


def _beyond_noise(before: Timing, after: Timing, least_ms: float) -> TimeChange:
    noise_ms = max(before.spread_ms + after.spread_ms, least_ms)
    fraction, noise = after.median_ms / before.median_ms - 1, noise_ms / before.median_ms
    if abs(fraction) <= noise:
        return TimeChange("same", fraction, noise)
    return TimeChange("slower" if fraction > 0 else "faster", fraction, noise)
