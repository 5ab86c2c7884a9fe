"""Too few resident warps to hide latency."""

from ktui.analysis.reports.findings.judging import (
    LOW_OCCUPANCY_PERCENT,
    grade,
    lacks_warps,
    too_few_warps,
)
from ktui.analysis.reports.findings.registry import register_analyzer
from ktui.model.figures import format_value
from ktui.model.finding import Finding
from ktui.model.report import Launch
from ktui.model.terms import in_terms

_SEVERE_PERCENT = 20
_ACTIONS = {
    "registers": ("Use fewer registers per thread: less unrolling, smaller tiles, or __launch_bounds__."),
    "shared memory": "Use less shared memory per block, or give each block more threads.",
    "registers and shared memory": (
        "Use smaller tiles: one more block fits only with both fewer registers and less shared memory."
    ),
    "barriers": "Use fewer named barriers in each block.",
    "block size": ("Choose a block size that fills the multiprocessor, such as 128 or 256 threads."),
    "uneven work": ("Even out the work between warps and blocks, and give very short blocks more to do."),
}
_ONE_WAVE = "Split the work into more and smaller blocks: every block of this grid is resident already."
_SPILLS_ALREADY = (
    "Keep fewer values live, with less unrolling or smaller tiles. A cap on registers would spill more."
)


@register_analyzer(
    "occupancy", needs=("theoretical_occupancy_percent", "compute_percent", "memory_percent"), warps_only=True
)
def inspect(launch: Launch) -> Finding | None:
    figures = launch.figures
    allowed = figures["theoretical_occupancy_percent"]
    achieved = figures.get("achieved_occupancy_percent", allowed)
    if not lacks_warps(launch):
        return None
    limiter = _limiter(launch) if allowed <= LOW_OCCUPANCY_PERCENT else "uneven work"
    # Room for more blocks helps only if some are waiting for it.
    is_resident = limiter != "uneven work" and figures.get("waves", 2) <= 1
    weight = too_few_warps(launch)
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
        _ONE_WAVE if is_resident else _action(launch, limiter),
        tuple(evidence),
        weight=weight,
        remedy="small-grid" if is_resident else f"low-occupancy/{limiter}",
    )


def _action(launch: Launch, limiter: str) -> str:
    has_local = any(
        launch.figures.get(key) for key in ("local_bytes", "local_instructions", "local_bytes_per_thread")
    )
    return _SPILLS_ALREADY if limiter == "registers" and has_local else _ACTIONS[limiter]


def _limiter(launch: Launch) -> str:
    own = launch.occupancy_limiters
    limiters = [name for name in (*_ACTIONS, "block slots") if in_terms(name, launch.terms) in own]
    if "block slots" in limiters:
        return "block size"
    if "registers" in limiters and "shared memory" in limiters:
        return "registers and shared memory"
    return next(iter(limiters), "block size")
