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
    "compute-bound": (
        "Do less arithmetic, or do it on a faster pipe or in a narrower type.",
        "Do less arithmetic per tile: keep products in T.gemm, use a narrower dtype, and prefer T.exp2.",
    ),
    "memory-bound": (
        "Move fewer bytes through that level: reuse data on chip, narrow the types, or fuse kernels.",
        "Move fewer bytes through that level: larger tiles reuse more, T.use_swizzle helps L2, and a fused "
        "neighbour saves a trip to memory.",
    ),
    "balanced": (
        "Compute and memory are equally busy, so a gain needs less of both.",
        "Compute and memory are equally busy: sweep the tile sizes and num_stages together.",
    ),
    "latency-bound": (
        "Keep more work in flight, and overlap loads with arithmetic.",
        "Overlap loads with arithmetic: loop with T.Pipelined and num_stages of 2 to 4, or use larger tiles.",
    ),
}
_ACTIONS_BY_UNIT = {
    "DRAM": (
        "Move fewer bytes to and from the device's memory: narrow the types, reuse data, or fuse kernels.",
        "Move fewer bytes to and from the device's memory: narrow the dtypes, use larger tiles, or "
        "fuse a neighbour.",
    ),
    "L1": (
        "Make fewer and wider loads: keep reused values in registers, with several outputs per thread, and "
        "share tiles through shared memory.",
        "Make fewer trips through L1: use larger tiles, and loop with T.Pipelined and num_stages of 2 or "
        "more, so that copies go straight to shared memory.",
    ),
    "Shared": (
        "Read shared memory less: keep reused values in registers, with several outputs per thread.",
        "Read shared memory less: use larger tiles, and keep reused values in a T.alloc_fragment.",
    ),
    "lsu": (
        "Loads, stores and shuffles are the queue: make fewer and wider ones, and keep reused values in "
        "registers.",
        "Loads and stores are the queue: move whole tiles with T.copy, and keep reused values in a "
        "T.alloc_fragment.",
    ),
    "xu": (
        "Conversions and special functions are the queue: look for double constants, divisions and casts.",
        "Conversions and special functions are the queue: look for float64 constants, divisions and casts.",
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
        if kind == "memory-bound":
            title, unit = f"{title}, in {level.name}", level.name
    if pipe and (kind != "memory-bound" or not level):
        evidence.append(f"The busiest pipe is {pipe}, at {launch.pipes[pipe]:.0f}%.")
        if kind != "latency-bound" and launch.pipes[pipe] >= used - 5:
            title, unit = f"{title}, in the {pipe} pipe", pipe
    action = _ACTIONS_BY_UNIT.get(unit, _ACTIONS[kind])[launch.tilelang]
    if kind == "latency-bound" and (launch.duration_ns or 0) <= LAUNCH_OVERHEAD_NS:
        action = "It is too short to fill the device: fuse it with a neighbour, or give it more work."
    return Finding(kind, "info", "bound", title, action, tuple(evidence), weight=headroom(launch))
