"""Splits a kernel's launches by GPU and by size, since one figure over all would hide a change."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from ktui.analysis.reports.launches import split_launches
from ktui.model.figures import format_shape, format_value
from ktui.model.report import Launch

Launches = Sequence[Launch]


class Part(NamedTuple):
    """Launches that do the same work before and after. One side is empty if there is no partner."""

    before: Launches
    after: Launches
    label: str = ""


def matching_parts(before: Launches, after: Launches) -> list[Part]:
    old, new = (sorted(side, key=lambda launch: (len(launch.gpu), launch.gpu)) for side in (before, after))
    has_one_memory = all(len({launch.size.shared_bytes for launch in side}) == 1 for side in (old, new))

    def size_label(launch: Launch) -> str:
        memory = "" if has_one_memory else format_value(launch.size.shared_bytes, "B")
        return ", ".join(filter(None, (format_shape(launch), memory)))

    gpus = _match(Part(old, new), lambda launch: launch.gpu, lambda launch: f"GPU {launch.gpu}", "all GPUs")
    return [
        part
        for gpu in gpus
        for part in _match(gpu, lambda launch: launch.size, size_label, "all sizes", _sizes_rank_alike)
    ]


def _match(
    whole: Part,
    key: Callable[[Launch], Hashable],
    label: Callable[[Launch], str],
    together: str,
    in_step: Callable[[Sequence[Launches], Sequence[Launches]], bool] = lambda *_: True,
) -> list[Part]:
    """Splits both sides by a key, and pairs the pieces.

    Where the keys changed, an equal key proves nothing: a new tile gives one size the old grid of another.
    """

    def part(before: Launches, after: Launches, name: str = "") -> Part:
        name = name or " → ".join(dict.fromkeys(label(side[0]) for side in (before, after) if side))
        return Part(before, after, ", ".join(filter(None, (whole.label, name))))

    old, new = split_launches(whole.before, key), split_launches(whole.after, key)
    olds, news = list(old.values()), list(new.values())
    if len(old) == len(new) == 1:
        return [whole]
    if old.keys() != new.keys():
        if len(old) == len(new) and in_step(olds, news):
            return list(map(part, olds, news))
        if _count(whole.before) == _count(whole.after):
            return [part(whole.before, whole.after, together)]
    return [part(old.get(each, ()), new.get(each, ())) for each in old | new]


def _sizes_rank_alike(before: Sequence[Launches], after: Sequence[Launches]) -> bool:
    """A new tile changes every grid, but not which of the program's sizes are the larger ones."""

    def ranks(sizes: Sequence[Launches]) -> list[int]:
        return sorted(range(len(sizes)), key=lambda index: math.prod(sizes[index][0].grid))

    return ranks(before) == ranks(after)


def _count(launches: Launches) -> int:
    return sum(launch.repeats for launch in launches)
