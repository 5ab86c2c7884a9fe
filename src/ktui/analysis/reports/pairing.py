"""Decides which kernel of one report is which of another."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

from ktui.model.errors import InputError
from ktui.model.finding import Pairing
from ktui.model.report import KernelGroup, Launch

# Tools and versions spell one signature differently: `void f<(int)4>(const float *)`, `f<4>(float const*)`.
_SPELLING = re.compile(r"^void |\((?:unsigned )?(?:int|bool|long)\)(?=-?\d)|\bconst\b|\s")
_CONSTANT = re.compile(r"(?<!\w)-?\d+[ul]*\b|\b(?:true|false)\b")
_WORD = re.compile(r"\w+")
_MOST_INSTANCES = 200

Groups = Sequence[KernelGroup]


class Pair(NamedTuple):
    before: KernelGroup
    after: KernelGroup
    pairing: Pairing


def pair_kernels(old: Groups, new: Groups, chosen: Sequence[tuple[Launch, Launch]] = ()) -> list[Pair]:
    """Pairs by hand, then by signature, then the instances of one template that are left on each side."""
    pairs = [Pair(_group_of(old, first), _group_of(new, second), "hand") for first, second in chosen]

    def alike(key: Callable[[Launch], object]) -> Iterator[tuple[Groups, Groups]]:
        taken = {id(group) for pair in pairs for group in (pair.before, pair.after)}
        sides: dict[object, tuple[list[KernelGroup], list[KernelGroup]]] = defaultdict(lambda: ([], []))
        for side, groups in enumerate((old, new)):
            for group in groups:
                if id(group) not in taken:
                    sides[key(group.typical)][side].append(group)
        return (both for both in sides.values() if all(both))

    for same in (_same_shape, _same_signature):
        for first, second in alike(same):
            pairs += [Pair(*both, "name") for both in zip(first, second, strict=False)]
    for same in (_same_spelled, _same_plain_name):
        pairs += [Pair(a[0], b[0], "name") for a, b in alike(same) if len(a) == len(b) == 1]
    for first, second in alike(_same_but_constants):
        pairs += _nearest(first, second)
    # Instances that differ in types may be different operations, as torch's elementwise kernels are.
    for first, second in alike(lambda launch: launch.name):
        is_only = all(sum(g.typical.name == first[0].typical.name for g in side) == 1 for side in (old, new))
        if is_only:
            pairs.append(Pair(first[0], second[0], "template"))
    return pairs


def _same_shape(launch: Launch) -> object:
    return launch.kernel, launch.grid, launch.block


def _same_signature(launch: Launch) -> object:
    return launch.kernel


def _same_spelled(launch: Launch) -> object:
    return _SPELLING.sub("", launch.kernel)


def _same_plain_name(launch: Launch) -> object:
    return launch.name if "<" not in launch.kernel else id(launch)


def _same_but_constants(launch: Launch) -> object:
    return _CONSTANT.sub("", _SPELLING.sub("", launch.kernel)) if "<" in launch.kernel else id(launch)


def _nearest(old: Groups, new: Groups) -> Iterator[Pair]:
    """Pairs the instances that are each other's one nearest. A tie is left for the user to settle."""
    if max(len(old), len(new)) > _MOST_INSTANCES:
        return
    words = [[_WORD.findall(group.typical.kernel) for group in side] for side in (old, new)]
    distances = [[Indel.distance(first, second) for second in words[1]] for first in words[0]]
    for index, row in enumerate(distances):
        least = min(row)
        column = [each[row.index(least)] for each in distances]
        if row.count(least) == column.count(least) == 1 and min(column) == least:
            yield Pair(old[index], new[row.index(least)], "template")


def _group_of(groups: Groups, launch: Launch) -> KernelGroup:
    for group in groups:
        if any(member.index == launch.index for member in group.launches):
            return group
    raise InputError(f"Launch {launch.index}, of {launch.name}, is not in the report.")
