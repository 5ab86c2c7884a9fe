"""Says what would have to shrink in a kernel that uses more on-chip memory than its target has."""

from collections.abc import Mapping

from ktui.model.kernel import Kernel, TileBuffer
from ktui.model.text import format_bytes, plural

_NAMED = 4


def what_to_shrink(kernel: Kernel, limits: Mapping[str, int]) -> list[str]:
    advice = []
    for memory, limit in limits.items():
        excess = kernel.resources.memory_bytes.get(memory, 0) - limit
        buffers = [one for one in kernel.buffers if one.space == memory and one.stage_bytes]
        if excess > 0 and buffers:
            buffers.sort(key=lambda one: -(one.stage_bytes or 0) * one.stages)
            largest = ", ".join(map(_size, buffers[:_NAMED]))
            advice.append(
                f"{format_bytes(excess)} of {memory} memory has to go: {largest}. {_remedy(buffers, excess)}"
            )
    return advice


def _size(buffer: TileBuffer) -> str:
    stages = f" × {buffer.stages} stages" if buffer.stages > 1 else ""
    return f"{buffer.name} {format_bytes(buffer.stage_bytes or 0)}{stages}"


def _remedy(buffers: list[TileBuffer], excess: int) -> str:
    """Buffers that are never live together share memory, so a saving is the most that it could be."""
    for stages in range(max(one.stages for one in buffers) - 1, 0, -1):
        if sum((one.stage_bytes or 0) * max(0, one.stages - stages) for one in buffers) >= excess:
            return f"Try {plural(stages, 'stage')}."
    return "Make the tiles smaller."
