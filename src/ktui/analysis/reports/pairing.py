"""Decides which kernel of one report is which of another."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

from ktui.model.errors import InputError
from ktui.model.finding import Pairing
from ktui.model.kernel_names import name_parts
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

    def alike(key: Callable[[KernelGroup], object]) -> Iterator[tuple[Groups, Groups]]:
        taken = {id(group) for pair in pairs for group in (pair.before, pair.after)}
        sides: dict[object, tuple[list[KernelGroup], list[KernelGroup]]] = defaultdict(lambda: ([], []))
        for side, groups in enumerate((old, new)):
            for group in groups:
                if id(group) not in taken:
                    sides[key(group)][side].append(group)
        return (both for both in sides.values() if all(both))

    for same in (_same_build, _same_shapes, _same_registers, _same_signature):
        for first, second in alike(same):
            # Among namesakes that nothing tells apart, order helps only if none came or went.
            if len(first) == len(second):
                pairing: Pairing = "name" if len(first) == 1 or same is _same_build else "order"
                pairs += [Pair(*both, pairing) for both in zip(first, second, strict=True)]
    pairs += [Pair(a[0], b[0], "name") for a, b in alike(_same_spelled) if len(a) == len(b) == 1]
    for first, second in alike(_same_but_constants):
        pairs += _nearest(first, second)
    for first, second in alike(_same_function):
        if len(first) == len(second) == 1:
            pairs.append(_renamed(first[0], second[0]))
    # Instances that differ in types may be different operations, as torch's elementwise kernels are.
    namesakes = [Counter(group.typical.name for group in side) for side in (old, new)]
    for (before, *_), (after, *_) in alike(lambda group: group.typical.name):
        scopes = [set(name_parts(group.typical.kernel).scopes) for group in (before, after)]
        # Some tools leave out a few of the namespaces.
        is_one_scope = scopes[0] <= scopes[1] or scopes[1] <= scopes[0]
        if is_one_scope and all(counts[before.typical.name] == 1 for counts in namesakes):
            pairs.append(_renamed(before, after))
    return pairs


def _renamed(before: KernelGroup, after: KernelGroup) -> Pair:
    launches = before.typical, after.typical
    if len({name_parts(launch.kernel).arguments for launch in launches}) > 1:
        return Pair(before, after, "template")
    is_bare = any(launch.kernel == launch.name for launch in launches)
    return Pair(before, after, "name" if is_bare else "signature")


def _same_build(group: KernelGroup) -> object:
    memory = frozenset(launch.figures.get("shared_bytes_per_block") for launch in group.launches)
    return _same_shapes(group), _same_registers(group), memory


def _same_shapes(group: KernelGroup) -> object:
    return group.typical.kernel, frozenset((launch.grid, launch.block) for launch in group.launches)


def _same_registers(group: KernelGroup) -> object:
    return group.typical.kernel, group.typical.figures.get("registers_per_thread")


def _same_signature(group: KernelGroup) -> object:
    return group.typical.kernel


def _same_spelled(group: KernelGroup) -> str:
    return _SPELLING.sub("", group.typical.kernel)


def _same_but_constants(group: KernelGroup) -> object:
    return _CONSTANT.sub("", _same_spelled(group)) if "<" in group.typical.kernel else id(group)


def _same_function(group: KernelGroup) -> object:
    """Only the parameters may differ. The arguments of a name that is still mangled are unknown."""
    parts = name_parts(group.typical.kernel)
    return id(group) if "…" in parts.arguments else parts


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
            yield Pair(old[index], new[row.index(least)], "template" if least else "order")


def _group_of(groups: Groups, launch: Launch) -> KernelGroup:
    for group in groups:
        if any(member.index == launch.index for member in group.launches):
            return group
    raise InputError(f"Launch {launch.index}, of {launch.name}, is not in the report.")
