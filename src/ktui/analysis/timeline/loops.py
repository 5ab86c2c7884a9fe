"""The loops that a trace ran, and each of their iterations."""

from dataclasses import dataclass

import numpy as np

from ktui.analysis.timeline.totals import runs
from ktui.model.task import Task
from ktui.model.timeline import Array, Timeline

ITERATION = np.dtype(
    [(name, np.int64) for name in ("number", "event", "events", "start", "duration", "stall")]
)


@dataclass(frozen=True, eq=False)
class Loop:
    head: int
    tail: int
    """The sites of its first instruction and of the one that jumps back."""
    iterations: Array
    """`ITERATION` records, numbered from 1 in each wave."""


def find_loops(timeline: Timeline, task: Task) -> list[Loop]:
    """The longest in all comes first."""
    if not timeline.is_program:
        return []
    events, count = timeline.events, len(timeline.sites)
    placed = np.array([site.address is not None or bool(site.source) for site in timeline.sites], bool)
    # A listing of instructions goes back only by a branch. Probed statements have none to show.
    jumps = np.array([site.kind == "branch" or site.address is None for site in timeline.sites], bool)
    stalls = ~timeline.queues
    found: dict[tuple[int, int], list[Array]] = {}
    for first, stop, _ in runs(timeline):
        task.check()
        site = events.site[first:stop].astype(np.int64)
        back = np.flatnonzero(site[1:] <= site[:-1])
        back = back[jumps[site[back]] & placed[site[back]] & placed[site[back + 1]]]
        stalled = np.append(0, np.cumsum(events.stall[first:stop] * stalls[site], dtype=np.int64))
        for edge in np.unique(site[back + 1] * count + site[back]).tolist():
            head, tail = divmod(edge, count)
            heads, tails = np.flatnonzero(site == head), np.flatnonzero(site == tail)
            latest, first_tail = np.unique(heads.searchsorted(tails, "right") - 1, return_index=True)
            opens, closes = heads[latest[latest >= 0]], tails[first_tail[latest >= 0]]
            rows = np.zeros(len(opens), ITERATION)
            rows["number"], rows["event"] = np.arange(1, len(opens) + 1), first + opens
            rows["events"], rows["start"] = closes - opens + 1, events.start[first + opens]
            rows["duration"] = events.start[first + closes] + events.duration[first + closes] - rows["start"]
            rows["stall"] = stalled[closes + 1] - stalled[opens]
            if len(rows):
                found.setdefault((head, tail), []).append(rows)
    loops = [Loop(head, tail, np.concatenate(parts)) for (head, tail), parts in found.items()]
    return sorted(loops, key=lambda loop: -int(loop.iterations["duration"].sum()))
