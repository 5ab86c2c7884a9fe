"""Spilled registers and per-thread arrays that live in memory."""

from ktui.analysis.reports.findings.judging import grade, lacks_warps, memory_pressure, worst_line
from ktui.analysis.reports.findings.registry import NotCollectedError, register_analyzer
from ktui.model.finding import Finding
from ktui.model.report import Launch
from ktui.model.terms import in_terms
from ktui.model.text import format_bytes

_SECTOR_BYTES = 32
_WAVEFRONT_BYTES = 128
_SEVERE_SHARE = 0.4
_FOR_SPILLS = "Keep fewer values live, or allow more registers with __launch_bounds__ or -maxrregcount."
_AT_THE_LIMIT = (
    "Keep fewer values live, with smaller tiles per thread or less unrolling. A thread can have no more "
    "registers."
)
_REGISTERS_PER_BLOCK = 65536
"""For warps of 32 threads. A device with wider warps has a register file that is wider in step."""
_REGISTER_STEP = 8
_FOR_ARRAYS = "Index per-thread arrays only by constants (unroll their loops), or put them in shared memory."
_AT_LOW_OCCUPANCY = (
    "Keep fewer values live, with smaller tiles per thread or less unrolling. More registers would lower "
    "an occupancy that is too low already."
)
_TITLES = {
    "spill": "Registers spill to local memory",
    "array": "A per-thread array lives in local memory",
    "either": "Local memory: spilled registers or per-thread arrays",
}


@register_analyzer("local-memory", warps_only=True)
def inspect(launch: Launch) -> Finding | None:
    figures = launch.figures
    traffic, count = figures.get("local_bytes"), figures.get("local_instructions")
    if traffic is None and count is None:
        return _from_allocation(launch)
    if not traffic and not count:
        return None
    moved = traffic or (count or 0) * _WAVEFRONT_BYTES
    other = figures.get("global_sectors", 0) * _SECTOR_BYTES + figures.get("bulk_copy_bytes", 0)
    part = moved / (moved + other + figures.get("shared_wavefronts", 0) * _WAVEFRONT_BYTES)
    weight = part * memory_pressure(launch)
    evidence = []
    if traffic:
        of_all = f", {part:.0%} of what threads access" if "global_sectors" in figures else ""
        evidence.append(f"{format_bytes(traffic)} go to and from local memory{of_all}.")
    if count and figures.get("instructions"):
        evidence.append(
            f"Local loads and stores are {count / figures['instructions']:.1%} of the instructions."
        )
    if "registers_per_thread" in figures:
        evidence.append(f"Each thread has {figures['registers_per_thread']:.0f} registers.")
    cause = _cause(launch)
    title, action = _TITLES[cause], _action(launch, cause)
    return Finding(
        "local-memory",
        grade(weight, part > _SEVERE_SHARE),
        "memory",
        title,
        action,
        tuple(evidence),
        worst_line(launch, lambda instruction: instruction.costs.get("local-memory", 0)),
        weight,
        remedy=f"local-memory/{cause}",
    )


def _from_allocation(launch: Launch) -> Finding | None:
    """A trace says that a kernel has local memory, though not how often it goes there."""
    size = launch.figures.get("local_bytes_per_thread")
    if size is None:
        raise NotCollectedError("local-memory traffic")
    if not size:
        return None
    title, action = _TITLES["either"], _action(launch, "either")
    evidence = f"Each thread has {format_bytes(size)} of local memory. Its traffic was not counted."
    return Finding(
        "local-memory", "warning", "memory", title, action, (evidence,), remedy="local-memory/either"
    )


def _action(launch: Launch, cause: str) -> str:
    if cause == "array":
        return _FOR_ARRAYS
    for_spills = _FOR_SPILLS
    if _has_all_registers(launch):
        for_spills = _AT_THE_LIMIT
    elif lacks_warps(launch) and in_terms("registers", launch.terms) in launch.occupancy_limiters:
        for_spills = _AT_LOW_OCCUPANCY
    return for_spills if cause == "spill" else f"{for_spills} {_FOR_ARRAYS}"


def _has_all_registers(launch: Launch) -> bool:
    """Whether a thread has the most that the instruction set allows, or that its block's size leaves."""
    figures = launch.figures
    of_block = (
        _REGISTERS_PER_BLOCK * ((launch.warp_size or 32) / 32) / (figures.get("threads_per_block") or 1)
    )
    most = min(figures.get("register_limit", of_block), of_block)
    return figures.get("registers_per_thread", 0) + _REGISTER_STEP > most


def _cause(launch: Launch) -> str:
    spills = launch.figures.get("spill_instructions")
    if spills is None:
        return "either"
    return "spill" if spills >= launch.figures.get("local_instructions", 0) / 2 else "array"
