"""Puts the spans of threads and streams on lanes, with those that overlap on rows below."""

import heapq
import re
from collections.abc import Sequence

import numpy as np

from ktui.model.task import Task
from ktui.model.timeline import Array, Lane

DEPTH_LIMIT = 256
"""Rows for the overlapping events of one thread. What lies deeper shares the last."""


def stack(
    tracks: Sequence[tuple[str, str]], track: Array, start: Array, duration: Array, task: Task
) -> tuple[list[list[Lane]], Array]:
    """Returns the lanes of each track, and the order in which they hold the spans.

    `tracks` are the groups and names in the order to show them, and `track` gives each span's.
    """
    order = np.lexsort((-duration, start, track)).astype(np.int32)
    lanes: list[list[Lane]] = []
    first = 0
    for (group, name), count in zip(tracks, np.bincount(track, minlength=len(tracks)).tolist(), strict=True):
        task.check()
        members = order[first : first + count]
        depths = _depths(start[members], start[members] + duration[members])
        members[:] = members[np.argsort(depths, kind="stable")]
        lanes.append([])
        for depth, at_depth in enumerate(np.bincount(depths).tolist()):
            lanes[-1].append(Lane(name, group, first, first + at_depth, depth))
            first += at_depth
    return lanes, order


def _depths(starts: Array, ends: Array) -> Array:
    """For spans in the order of their starts, the first row that is free. So a call lies under its caller."""
    depths = np.zeros(len(starts), np.int16)
    overlaps = np.zeros(len(starts), bool)
    overlaps[1:] = starts[1:] < np.maximum.accumulate(ends)[:-1]
    # A span that overlaps nothing and that nothing overlaps stays on the first row.
    overlaps[:-1] |= overlaps[1:]
    placed: list[int] = []
    busy: list[tuple[int, int]] = []
    free = list(range(DEPTH_LIMIT))
    for start, end in zip(starts[overlaps].data, ends[overlaps].data, strict=True):
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        if free:
            placed.append(heapq.heappop(free))
            heapq.heappush(busy, (end, placed[-1]))
        else:
            placed.append(DEPTH_LIMIT - 1)
    depths[overlaps] = placed
    return depths


def natural(text: str) -> list[str]:
    """A key that sorts `stream 7` before `stream 13`."""
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", text)]
