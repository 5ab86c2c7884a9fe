"""Grids and blocks that leave part of the device idle."""

import math
from collections.abc import Iterator

from ktui.analysis.reports.findings.judging import (
    LAUNCH_OVERHEAD_NS,
    NEAR_PEAK_PERCENT,
    SLOW_PERCENT,
    grade,
    grid_leaves_room,
    headroom,
    too_few_warps,
)
from ktui.analysis.reports.findings.registry import register_analyzer
from ktui.model.finding import Finding
from ktui.model.report import Launch
from ktui.model.text import plural

_IDLE_SHARE = 0.2
_TAIL_SHARE = 0.15
_EMPTY_PERCENT = 10
_COLLECTIVES = ("ncclDevKernel", "ncclKernel", "rcclGenericKernel")
"""These take a block for each channel between the GPUs, and leave the rest of the device free on purpose."""


@register_analyzer("launch-size", needs=("blocks", "multiprocessors"), warps_only=True)
def inspect(launch: Launch) -> Iterator[Finding]:
    if launch.name.startswith(_COLLECTIVES):
        return
    yield from filter(None, (_small_grid(launch), _tail(launch), _partial_warps(launch)))


def _is_brief(launch: Launch) -> bool:
    return launch.duration_ns is not None and launch.duration_ns <= LAUNCH_OVERHEAD_NS


def _small_grid(launch: Launch) -> Finding | None:
    blocks, units = int(launch.figures["blocks"]), int(launch.figures["multiprocessors"])
    waves, used = launch.figures.get("waves"), launch.utilisation
    idle = 1 - blocks / max(units, 1)
    evidence = [] if waves is None else [f"The grid is {waves:.2f} of one wave."]
    if not grid_leaves_room(launch) or (used or 0) >= SLOW_PERCENT or (used is None and idle < _IDLE_SHARE):
        return None
    # Too few blocks idle some multiprocessors, and leave the others too few warps to hide latency.
    weight = max(idle, (1 - min(waves or 1, 1)) * headroom(launch), too_few_warps(launch))
    if idle > 0:
        title = f"{plural(blocks, 'block')} for {units} multiprocessors"
        evidence.insert(0, f"{units - blocks} of {units} multiprocessors get no block.")
    else:
        title = f"{plural(blocks, 'block')}, {waves:.0%} of what the device holds at once"
    occupancy = launch.figures.get("achieved_occupancy_percent")
    if occupancy is not None:
        evidence.append(f"Occupancy is {occupancy:.0f}%.")
    is_severe = idle >= 0.5 or (occupancy is not None and occupancy < _EMPTY_PERCENT)
    return Finding(
        "small-grid",
        grade(weight, is_severe and not _is_brief(launch)),
        "launch",
        f"Small grid: {title}",
        "Launch more blocks, each with less work, or batch several launches into one.",
        tuple(evidence),
        weight=weight,
    )


def _tail(launch: Launch) -> Finding | None:
    waves = launch.figures.get("waves", 0)
    empty = 1 - waves / math.ceil(waves) if waves > 1 else 0
    if empty < _TAIL_SHARE or launch.utilisation is None or launch.utilisation >= NEAR_PEAK_PERCENT:
        return None
    # Blocks that share a multiprocessor speed up as their neighbours end, which hides part of the tail.
    lost = empty / max(1, min(launch.occupancy_limits.values(), default=1))
    achieved, allowed = (
        launch.figures.get(f"{kind}_occupancy_percent") for kind in ("achieved", "theoretical")
    )
    if achieved and allowed:
        # What they do not hide shows as warps that could be resident and are not.
        lost = max(lost, min(empty, 1 - achieved / allowed))
    weight = lost * headroom(launch)
    return Finding(
        "tail-wave",
        grade(weight, severe=False),
        "launch",
        f"The last of {math.ceil(waves)} waves is only {waves % 1:.0%} full",
        "Size the grid to a whole number of waves, or use many smaller blocks.",
        (f"The grid is {waves:.2f} waves.",),
        weight=weight,
    )


def _partial_warps(launch: Launch) -> Finding | None:
    threads, size = int(launch.figures.get("threads_per_block", 0)), launch.warp_size or 1
    empty = -threads % size / (threads + -threads % size) if threads else 0
    if empty < _IDLE_SHARE / 2:
        return None
    weight = empty * max(headroom(launch), launch.figures.get("compute_percent", 100) / 100) * 0.8
    return Finding(
        "partial-warps",
        grade(weight, empty >= 0.5 and not _is_brief(launch)),
        "launch",
        f"A block of {plural(threads, 'thread')} leaves {empty:.0%} of its lanes empty",
        f"Make the block size a multiple of {size}.",
        (f"A warp has {size} lanes.",),
        weight=weight,
    )
