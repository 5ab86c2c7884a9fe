"""Which trials lead, which tie, and which failed for the same reason."""

import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ktui.model.kernel import Timing
from ktui.model.tuning import FAILED, FailureGroup, Status, Trial

LEADERS = 5
_LEAD = 1.1
"""A trial this many times slower than the fastest is out of the running."""
_LEAST_NOISE = 0.005
"""Of a time. Clocks and temperature move a device by this much within seconds."""


def _timed(trials: Iterable[Trial]) -> list[tuple[Timing, Trial]]:
    """Fastest first. Only right results, measured without instrumentation, are ranked."""
    pairs = [(t.timing, t) for t in trials if t.timing and t.status == "ok" and t.evidence == "measured"]
    comparable = [pair for pair in pairs if pair[0].comparable(pairs[0][0])]
    return sorted(comparable, key=lambda pair: pair[0].median_ms)


def by_shape(trials: Iterable[Trial]) -> list[list[Trial]]:
    """The timed trials in groups whose times can be compared. That of the first trial comes first."""
    groups: dict[tuple[str, str], list[Trial]] = {}
    for trial in trials:
        if trial.timing:
            groups.setdefault((trial.timing.inputs, trial.timing.method), []).append(trial)
    return list(groups.values())


def in_order(trials: Sequence[Trial]) -> list[Trial]:
    """Shape by shape, the winners and then the others by time. Those with no time come last."""
    ordered = []
    for group in by_shape(trials):
        leading = {trial.key for trial in winners(group)}
        ordered += sorted(group, key=lambda trial: (trial.key not in leading, trial.median_ms or 0))
    return [*ordered, *(trial for trial in trials if not trial.timing)]


def leaders(trials: Iterable[Trial]) -> list[Trial]:
    timed = _timed(trials)
    return [trial for timing, trial in timed[:LEADERS] if timing.median_ms <= _LEAD * timed[0][0].median_ms]


def winners(trials: Iterable[Trial]) -> list[Trial]:
    """The fastest trial at the first one's shape, then those within noise of it."""
    timed = _timed(trials)
    if timed and timed[0][1].retiming:
        timed = sorted(((t.retiming, t) for _, t in timed if t.retiming), key=lambda pair: pair[0].median_ms)
    return [trial for timing, trial in timed if _within_noise(timed[0][0], timing)]


def _within_noise(best: Timing, other: Timing) -> bool:
    noise = max(best.spread_ms + other.spread_ms, _LEAST_NOISE * best.median_ms)
    return other.median_ms - best.median_ms <= noise


def speedup(trial: Trial, baseline: Trial) -> float | None:
    """From times taken in the same way, or not at all."""
    for ours, theirs in ((trial.retiming, baseline.retiming), (trial.timing, baseline.timing)):
        if ours and theirs and ours.comparable(theirs) and trial.evidence == baseline.evidence == "measured":
            return theirs.median_ms / ours.median_ms if ours.median_ms else None
    return None


def combine_rounds(rounds: Sequence[Timing]) -> Timing:
    low, median, high = statistics.quantiles((timing.median_ms for timing in rounds), n=4, method="inclusive")
    return replace(
        rounds[0],
        median_ms=median,
        spread_ms=(high - low) / 2,
        samples=sum(timing.samples for timing in rounds),
        method=f"{rounds[0].method}; {len(rounds)} interleaved rounds",
        contended=any(timing.contended for timing in rounds),
        throttled=max(timing.throttled for timing in rounds),
    )


def group_failures(trials: Iterable[Trial]) -> list[FailureGroup]:
    """Causes that differ only in their numbers are one. The largest group comes first."""
    groups: dict[tuple[Status, str], list[Trial]] = {}
    for trial in trials:
        if trial.status in FAILED:
            wording = re.sub(r"0x[0-9a-f]+|\d[\d,.e+-]*(?: [KMG]i?B)?", "#", trial.cause.partition("\n")[0])
            groups.setdefault((trial.status, wording), []).append(trial)
    found = [FailureGroup(status, group[0].cause, tuple(group)) for (status, _), group in groups.items()]
    return sorted(found, key=lambda group: -len(group.trials))
