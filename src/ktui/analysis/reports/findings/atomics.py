"""Atomic operations that queue up in the cache."""

from ktui.analysis.reports.findings.judging import grade, headroom, worst_line
from ktui.analysis.reports.findings.registry import register_analyzer
from ktui.model.finding import Finding
from ktui.model.report import Launch

_BUSY_PERCENT = 20
_CONTENDED_RATIO = 3
"""How many times the mean the busiest slice takes, when the atomics go to a few addresses."""


@register_analyzer("hot-atomics", needs=("atomic_percent", "busiest_atomic_percent"), warps_only=True)
def inspect(launch: Launch) -> Finding | None:
    mean, busiest = launch.figures["atomic_percent"], launch.figures["busiest_atomic_percent"]
    if busiest < _BUSY_PERCENT or busiest < (launch.utilisation or 0) / 2:
        return None
    contended = busiest >= mean * _CONTENDED_RATIO
    # Those on one address wait for each other, so their unit is the limit long before it looks full.
    weight = max(busiest / 100, headroom(launch)) if contended else busiest / 100 * 0.5
    return Finding(
        "hot-atomics",
        grade(weight, severe=contended),
        "memory",
        "Atomics queue on a few addresses" if contended else "Atomics keep L2 busy",
        "Add up within the warp and the block first, so that a block makes one atomic for each address, or "
        "spread them over several copies.",
        (f"L2's busiest atomic unit is at {busiest:.0f}% of peak, and their mean at {mean:.0f}%.",),
        worst_line(launch, lambda instruction: instruction.costs.get("atomics", 0)),
        weight,
    )
