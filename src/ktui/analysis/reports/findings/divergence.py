"""Warps that run with many of their threads switched off."""

import math

from ktui.analysis.reports.findings.judging import grade, headroom, share, worst_line
from ktui.analysis.reports.findings.registry import register_analyzer
from ktui.model.finding import Finding
from ktui.model.report import Launch

_DIVERGENT_SHARE = 0.3
_SEVERE_SHARE = 0.5
_TENSOR_BUSY_PERCENT = 20


@register_analyzer("divergence", needs=("active_threads",), warps_only=True)
def inspect(launch: Launch) -> Finding | None:
    active, size = launch.figures["active_threads"], launch.warp_size or 1
    threads = launch.figures.get("threads_per_block") or size
    # Lanes that the block never filled are the launch's fault, not a branch's.
    lanes = threads / math.ceil(threads / size)
    off = 1 - active / lanes
    if off < _DIVERGENT_SHARE or not active:
        return None
    waiting = launch.stalled_on("control", "dependency") * headroom(launch)
    weight = off * max(share(launch, "issue_percent", "compute_percent"), waiting)
    if launch.figures.get("tensor_percent", 0) >= _TENSOR_BUSY_PERCENT:
        weight /= 10  # One elected thread issues copies and products for its whole warp.
    return Finding(
        "divergence",
        grade(weight, off >= _SEVERE_SHARE),
        "compute",
        f"Divergence: {active:.1f} of {lanes:.0f} threads are active per instruction",
        "Make a warp's threads take the same path: branch on the warp's index, group like work together, or"
        " compute both sides and select.",
        (f"{off:.0%} of the lanes of issued instructions do nothing.",),
        worst_line(launch, lambda instruction: instruction.costs.get("divergence", 0)),
        weight,
    )
