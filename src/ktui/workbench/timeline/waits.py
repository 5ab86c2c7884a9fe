"""What an event is linked to, and what each wait of a listing waited on."""

import numpy as np

from ktui.analysis.timeline.layout import wave_of
from ktui.model.task import Task
from ktui.model.timeline import Timeline, Wave
from ktui.vendors.features.traces import Traces
from ktui.vendors.registry import features

_LOOK_BACK = 8192
"""Events to follow before a stretch, to learn what is pending there. Counters hold far fewer."""
_STRETCH = 32768
_SURVEYED_EVENTS = 400_000


def reader_of(timeline: Timeline) -> Traces | None:
    """Returns the reader that knows the instructions of a thread trace."""
    readers = (reader for reader in features(Traces) if reader.vendor.name == timeline.vendor)
    return next(readers, None) if timeline.waves else None


class Links:
    """A wave's waits are worked out a stretch at a time, when the crosshair gets there."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._reader = reader_of(timeline)
        self._known: tuple[range, dict[int, list[int]]] = (range(0), {})

    def knows(self, event: int) -> bool:
        return self._reader is None or event in self._known[0]

    def work_out(self, event: int) -> None:
        wave = wave_of(self._timeline, event)
        if self._reader is None or wave is None:
            return
        stretch = range(max(wave.first, event - _STRETCH // 2), min(wave.stop, event + _STRETCH // 2))
        first = max(wave.first, stretch.start - _LOOK_BACK)
        executed = self._timeline.events.site[first : min(wave.stop, stretch.stop + _LOOK_BACK)].tolist()
        linked: dict[int, list[int]] = {}
        for wait, loads in self._reader.waited_for(self._timeline, executed).items():
            linked[first + wait] = [first + load for load in loads]
            for load in loads:
                linked.setdefault(first + load, []).append(first + wait)
        self._known = (stretch, linked)

    def of(self, event: int) -> list[int]:
        """In both directions."""
        links = self._timeline.links
        stored = np.concatenate([links[links[:, 0] == event, 1], links[links[:, 1] == event, 0]])
        return sorted({*stored.tolist(), *self._known[1].get(event, ())})


def waits_by_site(timeline: Timeline, task: Task) -> dict[int, tuple[int, ...]]:
    """Waves mostly run alike, so past a budget only those that reach another wait are followed."""
    site = timeline.events.site
    is_wait = np.array([one.kind == "wait" for one in timeline.sites], bool)
    found: dict[int, set[int]] = {}
    if timeline.evidence == "estimated":
        for wait, load in site[timeline.links[is_wait[site[timeline.links[:, 0]]]]].tolist():
            found.setdefault(wait, set()).add(load)
    if reader := reader_of(timeline):
        unseen, budget = is_wait.copy(), _SURVEYED_EVENTS
        for first, stop in (stretch for wave in timeline.waves for stretch in _stretches(wave)):
            task.check()
            if budget > 0 or unseen[site[first:stop]].any():
                executed = site[first:stop].tolist()
                budget -= len(executed)
                unseen[site[first:stop]] = False
                for wait, loads in reader.waited_for(timeline, executed).items():
                    found.setdefault(executed[wait], set()).update(executed[load] for load in loads)
    return {wait: tuple(sorted(loads)) for wait, loads in found.items()}


def _stretches(wave: Wave) -> list[tuple[int, int]]:
    starts = range(wave.first, wave.stop, _STRETCH)
    return [(max(wave.first, start - _LOOK_BACK), min(wave.stop, start + _STRETCH)) for start in starts]
