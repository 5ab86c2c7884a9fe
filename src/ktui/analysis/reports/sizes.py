"""Splits a kernel's launches by the size of their work, since one median over all would hide a change."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ktui.model.figures import format_shape, format_value
from ktui.model.report import Launch

STEP_RATIO = 1.5
"""Where launches of one shape, in order of time, jump by this much, they are taken to do different work."""
FEWEST_LAUNCHES = 3
"""Fewer than this beyond such a jump are outliers, as a cold first launch is."""
_LEAST_SHARE = 0.1

Launches = Sequence[Launch]


class Part(NamedTuple):
    """Launches that do the same work before and after. One side is empty if there is no partner."""

    before: Launches
    after: Launches
    label: str = ""


def matching_parts(before: Launches, after: Launches) -> list[Part]:
    shapes = _by_shape(before, after)
    if len(shapes) > 1:
        shapes = [part._replace(label=_shape_label(part, shapes)) for part in shapes]
    return [each for part in shapes for each in _by_time(part)]


def _by_shape(before: Launches, after: Launches) -> list[Part]:
    parts: list[Part] = []
    for key in (_shape_and_memory, _shape):
        old, new = _split(before, key), _split(after, key)
        parts += [Part(old[shape], new[shape]) for shape in old if shape in new]
        before = [launch for launch in before if key(launch) not in new]
        after = [launch for launch in after if key(launch) not in old]
    olds, news = (list(_split(side, _shape).values()) for side in (before, after))
    # A new tile size changes every grid, but not the order of the launches or their number.
    if len(olds) == len(news) == 1 or list(map(_count, olds)) == list(map(_count, news)):
        return [*parts, *map(Part, olds, news)]
    if not parts:
        return [Part(before, after, "different grids together")]
    return [*parts, *(Part(each, ()) for each in olds), *(Part((), each) for each in news)]


def _by_time(part: Part) -> list[Part]:
    """A grid need not show the size: a persistent kernel has one for all, and none shows a depth."""
    sides = part.before, part.after
    if not all(sides) or any(launch.duration_ns is None for side in sides for launch in side):
        return [part]
    old, new = (sorted(side, key=lambda launch: launch.duration_ns or 0) for side in sides)
    old_steps, new_steps = _steps(old), _steps(new)
    if _count(old) == _count(new):
        old_steps = new_steps = old_steps if len(old_steps) > len(new_steps) else new_steps
    olds, news = _cut(old, old_steps), _cut(new, new_steps)
    if len(olds) != len(news) or len(olds) == 1:
        return [part]
    labels = (f"{part.label}, size {n} of {len(olds)}".removeprefix(", ") for n in range(1, len(olds) + 1))
    return list(map(Part, olds, news, labels))


def _steps(by_time: Launches) -> list[int]:
    """Returns how many launches come before each jump in time."""
    count, total = _count(by_time), sum(map(_total_ns, by_time))
    steps, shorter, rest = [0], 0, total
    for launch, following in itertools.pairwise(by_time):
        shorter, rest = shorter + launch.repeats, rest - _total_ns(launch)
        jumps = (following.duration_ns or 0) > (launch.duration_ns or 0) * STEP_RATIO
        if (
            jumps
            and min(shorter - steps[-1], count - shorter) >= FEWEST_LAUNCHES
            and rest >= total * _LEAST_SHARE
        ):
            steps.append(shorter)
    return steps[1:]


def _cut(by_time: Launches, steps: Sequence[int]) -> list[list[Launch]]:
    pieces: dict[int, list[Launch]] = defaultdict(list)
    shorter = 0
    for launch in by_time:
        pieces[bisect.bisect(steps, shorter + launch.repeats // 2)].append(launch)
        shorter += launch.repeats
    return list(pieces.values())


def _shape_label(part: Part, parts: Sequence[Part]) -> str:
    launch = (part.after or part.before)[0]
    label = " → ".join(dict.fromkeys(format_shape(side[0]) for side in (part.before, part.after) if side))
    first = (parts[0].after or parts[0].before)[0]
    memory = launch.figures.get("shared_bytes_per_block")
    return (
        label
        if memory == first.figures.get("shared_bytes_per_block")
        else f"{label}, {format_value(memory, 'B')}"
    )


def _shape(launch: Launch) -> object:
    return launch.grid, launch.block


def _shape_and_memory(launch: Launch) -> object:
    return launch.grid, launch.block, launch.figures.get("shared_bytes_per_block")


def _split(launches: Launches, key: Callable[[Launch], object]) -> dict[object, list[Launch]]:
    alike: dict[object, list[Launch]] = defaultdict(list)
    for launch in launches:
        alike[key(launch)].append(launch)
    return alike


def _count(launches: Launches) -> int:
    return sum(launch.repeats for launch in launches)


def _total_ns(launch: Launch) -> float:
    return launch.total_ns or launch.duration_ns or 0
