"""Decides which trace of one folder is which of another."""

from typing import NamedTuple

from ktui.model.errors import InputError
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
    """The kernels that have no partner."""


def open_pairs(bench: Bench, before: Location, after: Location, task: Task) -> TracePairs:
    """Pairs the first dispatch of each kernel that both have, and then the one left on each side, if any."""
    first, second = (open_trace(bench, location, task=task) for location in (before, after))
    old, new = _own_kernels(first), _own_kernels(second)
    parts = [(old.pop(kernel), new.pop(kernel)) for kernel in list(old) if kernel in new]
    if len(old) == len(new) == 1:
        parts.append((old.popitem()[1], new.popitem()[1]))
    short = short_names([*old, *new])
    only_before, only_after = ([short[kernel] for kernel in side] for side in (old, new))
    if not parts:
        listed = (", ".join(side[:_NAMED_KERNELS]) or "none" for side in (only_before, only_after))
        raise InputError(
            "Nothing was compared: the traces have no kernel in common. Before: {}. After: {}.".format(
                *listed
            ),
            "Give the folders of the two dispatches.",
        )

    def opened(trace: OpenTrace, part: str) -> OpenTrace:
        return trace if part == trace.part else open_trace(bench, trace.location, part=part, task=task)

    return TracePairs([(opened(first, a), opened(second, b)) for a, b in parts], only_before, only_after)


def _own_kernels(trace: OpenTrace) -> dict[str, str]:
    """Returns the first part of each kernel. The runtime's count only where one was asked for by itself."""
    opened = str(trace.timeline.facts.get("kernel") or "")
    found = {opened: trace.part}
    for part, kernel in trace.kernels.items():
        if part != trace.part and kernel != trace.kernels.get(trace.part):
            found.setdefault(kernel, part)
    return {
        kernel: part for kernel, part in found.items() if len(trace.parts) == 1 or not is_runtimes(kernel)
    }
