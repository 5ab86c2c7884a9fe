"""Shared-memory accesses that are replayed because their threads meet in a bank."""

from ktui.analysis.reports.findings.judging import (
    SEVERE_WASTE_RATIO,
    WASTE_RATIO,
    grade,
    headroom,
    share,
    worst_line,
)
from ktui.analysis.reports.findings.registry import NotCollectedError, register_analyzer
from ktui.model.figures import format_value
from ktui.model.finding import Finding
from ktui.model.report import Launch

_PERVASIVE_SHARE = 0.1
_ACTION = (
    "Pad each row of the shared array by one element, or XOR the column with the row, so that a warp's "
    "addresses fall in different banks."
)


@register_analyzer("bank-conflicts", warps_only=True)
def inspect(launch: Launch) -> Finding | None:
    if "shared_ratio" not in launch.figures or "shared_wavefronts" not in launch.figures:
        return _from_conflict_cycles(launch)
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
    if waiting:
        evidence.append(f"Warps wait on shared memory {waiting:.0%} of the time.")
    return Finding(
        "bank-conflicts",
        grade(weight, ratio > SEVERE_WASTE_RATIO, pervasive),
        "memory",
        f"Shared-memory bank conflicts: {ratio:.1f}× the ideal wavefronts",
        _ACTION,
        tuple(evidence),
        worst_line(launch, lambda instruction: instruction.costs.get("bank-conflicts", 0)),
        weight,
    )


def _from_conflict_cycles(launch: Launch) -> Finding | None:
    """Two counters show that there are conflicts, though not how much of the time rides on them."""
    cycles, instructions = launch.figures.get("conflict_cycles"), launch.figures.get("shared_instructions")
    if cycles is None or instructions is None:
        raise NotCollectedError("shared wavefronts over ideal, shared wavefronts")
    if not cycles or not instructions:
        return None
    return Finding(
        "bank-conflicts",
        "warning" if cycles >= instructions else "info",
        "memory",
        f"Shared-memory bank conflicts: {cycles / instructions:.2g} cycles for each instruction",
        _ACTION,
        (f"{format_value(cycles)} cycles went to conflicts in {format_value(instructions)} instructions.",),
    )
