"""Too few resident warps to hide latency."""

from ktui.analysis.reports.findings.judging import SLOW_PERCENT, grade, headroom
from ktui.analysis.reports.findings.registry import register_analyzer
from ktui.model.figures import format_value
from ktui.model.finding import Finding
from ktui.model.report import Launch

_LOW_PERCENT = 50
_SEVERE_PERCENT = 20
_TENSOR_BUSY_PERCENT = 30
_ACTIONS = {
    "registers": ("Use fewer registers per thread: less unrolling, smaller tiles, or __launch_bounds__."),
    "shared memory": "Use less shared memory per block, or give each block more threads.",
    "block size": ("Choose a block size that fills the multiprocessor, such as 128 or 256 threads."),
    "uneven work": ("Even out the work between warps and blocks, and give very short blocks more to do."),
}


@register_analyzer(
    "occupancy", needs=("theoretical_occupancy_percent", "compute_percent", "memory_percent"), warps_only=True
)
def inspect(launch: Launch) -> Finding | None:
    figures = launch.figures
    allowed = figures["theoretical_occupancy_percent"]
    achieved = figures.get("achieved_occupancy_percent", allowed)
    # Under one wave, the grid is what leaves the multiprocessors empty.
    if (launch.utilisation or 0) >= SLOW_PERCENT or achieved >= _LOW_PERCENT or figures.get("waves", 1) < 0.8:
        return None
    limiter = _limiter(launch) if allowed <= _LOW_PERCENT else "uneven work"
    # Tensor-core kernels hide latency by pipelining, with few warps by design.
    by_design = min(0.9, figures.get("tensor_percent", 0) / _TENSOR_BUSY_PERCENT)
    weight = headroom(launch) * (1 - achieved / _LOW_PERCENT) * (1 - by_design)
    evidence = [f"Occupancy is {achieved:.0f}% achieved, of {allowed:.0f}% possible."]
    if all(key in figures for key in ("threads_per_block", "registers_per_thread", "shared_bytes_per_block")):
        threads, registers = figures["threads_per_block"], figures["registers_per_thread"]
        shared = format_value(figures["shared_bytes_per_block"], "B")
        evidence.append(
            f"A block has {threads:.0f} threads of {registers:.0f} registers, and {shared} shared."
        )
    return Finding(
        "low-occupancy",
        grade(weight, allowed < _SEVERE_PERCENT),
        "launch",
        f"Low occupancy: {achieved:.0f}%, limited by {limiter}",
        _ACTIONS[limiter],
        tuple(evidence),
        weight=weight,
        remedy=f"low-occupancy/{limiter}",
    )


def _limiter(launch: Launch) -> str:
    limiters = () if "block slots" in launch.occupancy_limiters else launch.occupancy_limiters
    return next((name for name in limiters if name in _ACTIONS), "block size")
