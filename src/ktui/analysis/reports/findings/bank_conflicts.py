"""Shared-memory accesses that are replayed because their threads meet in a bank."""

from ktui.analysis.reports.findings.judging import (
    SEVERE_WASTE_RATIO,
    WASTE_RATIO,
    grade,
    headroom,
    share,
    worst_line,
)
from ktui.analysis.reports.findings.registry import register_analyzer
from ktui.model.figures import format_value
from ktui.model.finding import Finding
from ktui.model.report import Launch

_PERVASIVE_SHARE = 0.1


@register_analyzer("bank-conflicts", needs=("shared_ratio", "shared_wavefronts"), warps_only=True)
def inspect(launch: Launch) -> Finding | None:
    ratio, wavefronts = launch.figures["shared_ratio"], launch.figures["shared_wavefronts"]
    if ratio <= WASTE_RATIO:
        return None
    waiting = launch.stalled_on("shared")
    weight = (1 - 1 / ratio) * max(
        share(launch, "shared_percent", "memory_percent"), waiting * headroom(launch)
    )
    pervasive = wavefronts > launch.figures.get("instructions", 0) * _PERVASIVE_SHARE
    evidence = [
        f"{format_value(wavefronts)} wavefronts ran where {format_value(wavefronts / ratio)} would do."
    ]
    if launch.stalls:
        evidence.append(f"Warps wait on shared memory {waiting:.0%} of the time.")
    return Finding(
        "bank-conflicts",
        grade(weight, ratio > SEVERE_WASTE_RATIO, pervasive),
        "memory",
        f"Shared-memory bank conflicts: {ratio:.1f}× the ideal wavefronts",
        "Pad each row of the shared array by one element, or XOR the column with the row, so that a warp's "
        "addresses fall in different banks.",
        tuple(evidence),
        worst_line(launch, lambda instruction: instruction.costs.get("bank-conflicts", 0)),
        weight,
    )
