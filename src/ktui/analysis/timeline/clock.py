"""The measured shader clock, and other curves over time."""

import math
from collections.abc import Sequence

import numpy as np

from ktui.model.timeline import Array, Clock, Curve, Timeline

CURVE_SAMPLES = 4
"""With fewer inside the trace there is only a mean."""


def make_clock(cycles: Array, seconds: Array, assumed: str = "") -> Clock | None:
    """Drops the readings at which either clock fails to advance."""
    order = np.argsort(cycles, kind="stable")
    cycles, seconds = cycles[order], seconds[order]
    advances = np.ones(len(cycles), bool)
    advances[1:] = (np.diff(cycles) > 0) & (seconds[1:] > np.maximum.accumulate(seconds)[:-1])
    return Clock(cycles[advances], seconds[advances], assumed) if advances.sum() >= 2 else None


def seconds_at(clock: Clock, cycles: Array) -> Array:
    """Beyond its readings, the clock is taken to run at its mean."""
    period = (clock.seconds[-1] - clock.seconds[0]) / (clock.cycles[-1] - clock.cycles[0])
    beyond = cycles - np.clip(cycles, clock.cycles[0], clock.cycles[-1])
    return np.asarray(np.interp(cycles, clock.cycles, clock.seconds) + beyond * period)


def seconds_between(timeline: Timeline, low: float, high: float) -> float | None:
    if timeline.unit == "ns":
        return (high - low) * 1e-9
    return float(np.diff(seconds_at(timeline.clock, np.array([low, high])))[0]) if timeline.clock else None


def mean_hertz(clock: Clock | None, ranges: Sequence[tuple[int, int]]) -> float | None:
    if clock is None:
        return None
    cycles = np.array(ranges, np.float64)
    seconds = np.diff(seconds_at(clock, cycles)).sum()
    return float(np.diff(cycles).sum() / seconds) if seconds > 0 else None


def samples_inside(timeline: Timeline) -> int:
    if timeline.clock is None:
        return 0
    return int(
        np.count_nonzero((timeline.clock.cycles >= timeline.begin) & (timeline.clock.cycles <= timeline.end))
    )


def clock_curve(clock: Clock, window: int) -> Curve:
    """The rate over `window` intervals around each reading. One interval alone is mostly rounding."""
    interval = np.arange(len(clock.cycles) - 1)
    low = np.maximum(interval - (window - 1) // 2, 0)
    high = np.minimum(interval + window // 2 + 1, len(interval))
    hertz = (clock.cycles[high] - clock.cycles[low]) / (clock.seconds[high] - clock.seconds[low])
    return Curve("clock", "MHz", clock.cycles[:-1], hertz / 1e6)


def occupancy_curve(times: Array, changes: Array, unit: str) -> Curve:
    """A trace may begin with waves under way, whose ends then come unannounced."""
    order = np.argsort(times, kind="stable")
    level = np.cumsum(changes[order])
    times = times[order]
    last_of_time = np.append(np.diff(times) > 0, True)
    return Curve("occupancy", unit, times[last_of_time], (level - min(0, level.min()))[last_of_time])


class CurveMeans:
    """A curve's mean over any stretches."""

    def __init__(self, curve: Curve) -> None:
        self.curve = curve
        self.low, self.high = float(curve.values.min()), float(curve.values.max())
        self._times = curve.times.astype(np.float64)
        self._area = np.append(0, np.cumsum(np.diff(self._times) * curve.values[:-1]))

    def at(self, time: float) -> float:
        """NaN before its first value."""
        step = int(self._times.searchsorted(time, "right")) - 1
        return float(self.curve.values[step]) if step >= 0 else math.nan

    def between(self, edges: Array) -> Array:
        """NaN before its first value."""
        inside = np.maximum(edges, self._times[0])
        step = self._times.searchsorted(inside, "right") - 1
        area = self._area[step] + (inside - self._times[step]) * self.curve.values[step]
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.asarray(np.diff(area) / np.diff(inside))
