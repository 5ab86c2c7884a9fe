"""Which side of the machine limits the launch."""

from ktui.analysis.reports.findings.judging import (
    LAUNCH_OVERHEAD_NS,
    NEAR_PEAK_PERCENT,
    SLOW_PERCENT,
    headroom,
)
from ktui.analysis.reports.findings.registry import register_analyzer
from ktui.model.finding import Finding
from ktui.model.report import Launch

_UNEXPLAINED_POINTS = 3
_BALANCE_POINTS = 10
_ACTIONS = {
    "compute-bound": "Do less arithmetic, or do it on a faster pipe or in a narrower type.",
    "memory-bound": (
        "Move fewer bytes through that level: reuse data on chip, narrow the types, or fuse kernels."
    ),
    "balanced": "Compute and memory are equally busy, so a gain needs less of both.",
    "latency-bound": "Keep more work in flight, and overlap loads with arithmetic.",
}
_ACTIONS_BY_UNIT = {
    "DRAM": (
        "Move fewer bytes to and from the device's memory: narrow the types, reuse data, or fuse kernels."
    ),
    "L1": (
        "Make fewer and wider loads: keep reused values in registers, with several outputs per thread, and "
        "share tiles through shared memory."
    ),
    "Shared": ("Read shared memory less: keep reused values in registers, with several outputs per thread."),
    "lsu": (
        "Loads, stores and shuffles are the queue: make fewer and wider ones, and keep reused values in "
        "registers."
    ),
    "xu": (
        "Conversions and special functions are the queue: look for double constants, divisions and casts."
    ),
}
"""For a launch that one level of memory or one pipe holds back."""


def classify(launch: Launch) -> str | None:
    if launch.utilisation is None:
        return None
    lead = launch.figures["compute_percent"] - launch.figures["memory_percent"]
    if launch.utilisation < SLOW_PERCENT:
        return "latency-bound"
    if launch.utilisation < NEAR_PEAK_PERCENT and abs(lead) < _BALANCE_POINTS:
        return "balanced"
    return "compute-bound" if lead > 0 else "memory-bound"


@register_analyzer("bound", needs=("compute_percent", "memory_percent"))
def inspect(launch: Launch) -> Finding:
    kind, used = classify(launch) or "", launch.utilisation or 0
    compute, memory = launch.figures["compute_percent"], launch.figures["memory_percent"]
    evidence = [f"Compute is at {compute:.0f}% of peak and memory at {memory:.0f}%."]
    level, pipe = launch.busiest_level, max(launch.pipes, key=launch.pipes.__getitem__, default=None)
    title, unit = f"{kind.capitalize()} at {used:.0f}% of peak", ""
    if level and kind != "compute-bound":
        evidence.append(f"The busiest memory level is {level.name}, at {level.percent:.0f}%.")
        if memory - (level.percent or 0) >= _UNEXPLAINED_POINTS:
            evidence.append("Memory's own figure also counts each level's paths and queues.")
        highest = max(launch.levels, key=lambda each: each.percent or 0)
        if highest.name == "L1" and level.name not in ("L1", "Shared"):
            evidence.append(f"L1's {highest.percent:.0f}% is of its active cycles, not of the whole launch.")
        if kind == "memory-bound":
            title, unit = f"{title}, in {level.name}", level.name
    if pipe and (kind != "memory-bound" or not level):
        evidence.append(f"The busiest pipe is {pipe}, at {launch.pipes[pipe]:.0f}%.")
        if kind != "latency-bound" and launch.pipes[pipe] >= used - 5:
            title, unit = f"{title}, in the {pipe} pipe", pipe
    unit = next((ours for ours in _ACTIONS_BY_UNIT if launch.terms.get(ours) == unit), unit)
    action = _ACTIONS_BY_UNIT.get(unit, _ACTIONS[kind])
    remedy = f"bound/{unit if unit in _ACTIONS_BY_UNIT else kind}"
    if kind == "latency-bound" and (launch.duration_ns or 0) <= LAUNCH_OVERHEAD_NS:
        action = "It is too short to fill the device: fuse it with a neighbour, or give it more work."
        remedy = "bound/too-short"
    return Finding(
        kind, "info", "bound", title, action, tuple(evidence), weight=headroom(launch), remedy=remedy
    )
