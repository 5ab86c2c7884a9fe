"""Global accesses that touch more sectors than their bytes need."""

from ktui.analysis.reports.findings.judging import (
    NEAR_PEAK_PERCENT,
    SEVERE_WASTE_RATIO,
    WASTE_RATIO,
    grade,
    memory_pressure,
    worst_line,
)
from ktui.analysis.reports.findings.registry import register_analyzer
from ktui.model.figures import format_value
from ktui.model.finding import Finding
from ktui.model.report import Launch

_SECTOR_BYTES = 32
_PERVASIVE_SHARE = 0.25
_ABSORBED_WEIGHT = 0.2


@register_analyzer("coalescing", needs=("global_ratio", "global_sectors"), warps_only=True)
def inspect(launch: Launch) -> Finding | None:
    ratio, sectors = launch.figures["global_ratio"], launch.figures["global_sectors"]
    if ratio <= WASTE_RATIO or not sectors:
        return None
    excess = sectors - sectors / ratio
    wasted = excess / (sectors + launch.figures.get("bulk_copy_bytes", 0) / _SECTOR_BYTES)
    evidence = [
        f"{format_value(sectors)} sectors were touched where {format_value(sectors / ratio)} would do.",
        f"The excess is {wasted:.0%} of the kernel's global traffic.",
    ]
    weight = wasted * memory_pressure(launch)
    if _is_absorbed(launch, sectors / ratio * _SECTOR_BYTES):
        weight *= _ABSORBED_WEIGHT
        evidence.append("The caches absorb it: device memory is the limit, and moves no more than it must.")
    return Finding(
        "uncoalesced",
        grade(weight, ratio > SEVERE_WASTE_RATIO, pervasive=wasted > _PERVASIVE_SHARE),
        "memory",
        f"Uncoalesced global accesses: {ratio:.1f}× the ideal sectors",
        "Make neighbouring threads touch neighbouring addresses: index the fastest dimension by thread, "
        "split structures into arrays, or reorder through shared memory.",
        tuple(evidence),
        worst_line(launch, lambda instruction: instruction.costs.get("uncoalesced", 0)),
        weight,
    )


def _is_absorbed(launch: Launch, needed_bytes: float) -> bool:
    """As when each thread reads its own run of elements: the rest of a sector is used a moment later."""
    memory = launch.levels[0] if launch.levels else None
    if memory is None or memory.read_bytes is None or (memory.percent or 0) < NEAR_PEAK_PERCENT:
        return False
    # Far below it, data is reused, and the traffic that remains may well be the wasteful part.
    return 0.5 <= (memory.read_bytes + (memory.written_bytes or 0)) / needed_bytes <= WASTE_RATIO
