"""Decides which trace of one folder is which of another."""

import re
from typing import NamedTuple

from ktui.model.errors import InputError, UnavailableError
from ktui.model.kernel_names import short_names
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.timeline.opening import OpenTrace, is_runtimes, open_trace

_NAMED_KERNELS = 8


class TracePairs(NamedTuple):
    pairs: list[tuple[OpenTrace, OpenTrace]]
    only_before: list[str]
    only_after: list[str]
    """The kernels and dispatches that have no partner, or cannot be read."""


def open_pairs(bench: Bench, before: Location, after: Location, task: Task) -> TracePairs:
    """Pairs each kernel's dispatches in order. If one kernel is left on each side, it was renamed."""
    (old, only_before), (new, only_after) = (_by_kernel(bench, each, task) for each in (before, after))
    short = short_names([*old, *new])
    kernels = [(old.pop(kernel), new.pop(kernel)) for kernel in list(old) if kernel in new]
    if len(old) == len(new) == 1:
        kernels.append((old.popitem()[1], new.popitem()[1]))
    only_before += (short[kernel] for kernel in old)
    only_after += (short[kernel] for kernel in new)
    for first, second in kernels:
        only_before += (trace.part for trace in first[len(second) :])
        only_after += (trace.part for trace in second[len(first) :])
    if not kernels:
        listed = (", ".join(side[:_NAMED_KERNELS]) or "none" for side in (only_before, only_after))
        raise InputError(
            "Nothing was compared: the traces have no kernel in common. Before: {}. After: {}.".format(
                *listed
            ),
            "Give the folders of the two dispatches.",
        )
    pairs = [pair for first, second in kernels for pair in zip(first, second, strict=False)]
    return TracePairs(pairs, only_before, only_after)


def _by_kernel(bench: Bench, location: Location, task: Task) -> tuple[dict[str, list[OpenTrace]], list[str]]:
    """Returns the traces of each kernel, and the parts that cannot be read.

    The runtime's kernels count only where one was asked for by itself.
    """
    first = open_trace(bench, location, task=task)
    found: dict[str, list[OpenTrace]] = {}
    unread = []
    decoded = set(map(_dispatch_number, first.kernels))
    for part in first.parts:
        # rocprofv3 leaves each dispatch's raw buffers, which name no kernel, beside its decoded folder.
        is_copy = part not in first.kernels and part.endswith(".att") and _dispatch_number(part) in decoded
        if part != first.part and (is_copy or is_runtimes(first.kernels.get(part, ""))):
            continue
        try:
            trace = first if part == first.part else open_trace(bench, first.location, part=part, task=task)
        except (InputError, UnavailableError):
            unread.append(f"{part} (unreadable)")
            continue
        kernel = str(trace.timeline.facts.get("kernel") or "")
        if len(first.parts) == 1 or not is_runtimes(kernel):
            found.setdefault(kernel, []).append(trace)
    return found, unread


def _dispatch_number(part: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+", part)[-1:])
