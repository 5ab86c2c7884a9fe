"""Global accesses that touch more sectors than their bytes need."""

from ktui.analysis.findings.judging import SEVERE_WASTE_RATIO, WASTE_RATIO, grade, memory_pressure, worst_line
from ktui.analysis.findings.registry import register_analyzer
from ktui.model.figures import format_value
from ktui.model.finding import Finding
from ktui.model.report import Launch

_SECTOR_BYTES = 32
_PERVASIVE_SHARE = 0.25


@register_analyzer("coalescing", needs=("global_ratio", "global_sectors"), warps_only=True)
def inspect(launch: Launch) -> Finding | None:
    ratio, sectors = launch.figures["global_ratio"], launch.figures["global_sectors"]
    if ratio <= WASTE_RATIO or not sectors:
        return None
    excess = sectors - sectors / ratio
    wasted = excess / (sectors + launch.figures.get("bulk_copy_bytes", 0) / _SECTOR_BYTES)
    weight = wasted * memory_pressure(launch)
    return Finding(
        "uncoalesced",
        grade(weight, ratio > SEVERE_WASTE_RATIO, pervasive=wasted > _PERVASIVE_SHARE),
        "memory",
        f"Uncoalesced global accesses: {ratio:.1f}× the ideal sectors",
        "Move whole tiles with T.copy, through a T.alloc_shared buffer if the order must change, and make "
        "the last T.Parallel index walk the tensor's last dimension."
        if launch.tilelang
        else "Make neighbouring threads touch neighbouring addresses: index the fastest dimension by thread, "
        "split structures into arrays, or reorder through shared memory.",
        (
            f"{format_value(sectors)} sectors were touched where {format_value(sectors / ratio)} would do.",
            f"The excess is {wasted:.0%} of the kernel's global traffic.",
        ),
        worst_line(launch, lambda instruction: instruction.costs.get("uncoalesced", 0)),
        weight,
    )
