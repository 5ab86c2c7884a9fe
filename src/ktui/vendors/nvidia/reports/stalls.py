"""Warp stall reasons, and what each means."""

from collections.abc import Mapping

from ktui.model.report import Stall, StallKind
from ktui.vendors.nvidia.reports.names import AVERAGE_STALL, SAMPLED_STALL

_REASONS: dict[str, tuple[StallKind, str]] = {
    "selected": ("none", "Issuing an instruction."),
    "not selected": ("none", "Ready, while another warp issues."),
    "long scoreboard": ("memory", "Waiting for data from global or local memory."),
    "lg throttle": ("memory", "The queue of global and local accesses is full."),
    "tex throttle": ("memory", "The texture queue is full; some GPUs send fp64 through it too."),
    "drain": ("memory", "Finished, but its stores are still in flight."),
    "imc miss": ("other", "Waiting for the constant cache, as at a kernel's start."),
    "short scoreboard": ("shared", "Waiting for shared memory, a conversion or a special function."),
    "mio throttle": ("shared", "The queue for shared memory and special functions is full."),
    "barrier": ("sync", "Waiting at a barrier for the block's other warps."),
    "membar": ("sync", "Waiting at a memory fence."),
    "sleeping": ("sync", "Asleep, or yielding in a polling loop."),
    "math pipe throttle": ("math", "The arithmetic pipe that it needs is busy."),
    "gmma": ("math", "Waiting for a warpgroup's matrix product."),
    "wait": ("dependency", "Waiting out the fixed latency of an earlier instruction."),
    "dispatch stall": ("dependency", "Held back by the dispatcher, as for a register port."),
    "branch resolving": ("control", "Waiting for a branch's target."),
    "no instruction": ("control", "Waiting for the next instruction to be fetched."),
}
# The sampled family of metrics spells these unlike the averaged one.
_SPELLINGS = {"no instructions": "no instruction", "warpgroup arrive": "gmma"}


def reason_name(spelling: str) -> str:
    words = spelling.replace("_", " ")
    return _SPELLINGS.get(words, words)


def read_stalls(numbers: Mapping[str, float]) -> tuple[Stall, ...]:
    """From the samples, so that lines add up to the kernel; else from the kernel's averages."""
    candidates = {name: value for name, value in numbers.items() if value > 0 and "_stalled_" in name}
    for family in (SAMPLED_STALL, AVERAGE_STALL):
        found = {m[1]: value for name, value in candidates.items() if (m := family.fullmatch(name))}
        if total := sum(found.values()):
            ranked = sorted(
                ((reason_name(name), value) for name, value in found.items()), key=lambda s: -s[1]
            )
            return tuple(
                Stall(name, 100 * n / total, *_REASONS.get(name, ("other", ""))) for name, n in ranked
            )
    return ()
