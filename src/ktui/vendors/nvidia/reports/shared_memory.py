"""What shared memory moved, told apart from the other work that its pipe does.

The pipe's total also counts shuffles, barriers and the start of each block, and a bank conflict
takes a wavefront without moving more data.
"""

from collections.abc import Mapping

from ktui.model.report import MemoryLevel

_WAVEFRONT_BYTES = 128
_WARPGROUP_PRODUCTS = ("HGMMA", "QGMMA", "IGMMA", "BGMMA")
_COPIES = {"LDGSTS": "uncached_copy_bytes", "UTMALDG": "bulk_copy_bytes"}
"""The instructions that fill shared memory with no store, and the count without which it is unknown."""


def shared_level(
    figures: Mapping[str, float], parts: Mapping[str, float], opcodes: Mapping[str, float]
) -> MemoryLevel:
    percent, whole = figures.get("shared_percent"), parts.get("all_shared_wavefronts")
    loads, stores = parts.get("shared_load_wavefronts"), parts.get("shared_store_wavefronts")
    if loads is None or stores is None:
        return MemoryLevel("Shared", percent)
    accesses = loads + stores + parts.get("shared_atomic_wavefronts", 0)
    accesses += parts.get("shared_copy_wavefronts", 0)
    operands = 0.0
    if parts.get("shared_matrix_instructions") or any(map(opcodes.get, _WARPGROUP_PRODUCTS)):
        # Hopper's tensor cores read their operands through this pipe, under no counter of their own.
        operands = max(0.0, (whole or 0) - accesses - opcodes.get("SHFL", 0))
    if percent and whole:
        percent *= min(1.0, (accesses + operands) / whole)

    read: float | None = max(0.0, loads - parts.get("shared_load_conflicts", 0) + operands) * _WAVEFRONT_BYTES
    if any(opcode.startswith("UTC") and opcode.endswith("MMA") for opcode in opcodes):
        read = None  # Blackwell's tensor cores read through a pipe of their own.
    known = {**parts, **figures}
    copied = sum(known.get(key, 0) for key in ("cached_copy_bytes", *_COPIES.values()))
    stored = max(0.0, stores - parts.get("shared_store_conflicts", 0)) * _WAVEFRONT_BYTES
    uncounted = any(opcodes.get(opcode) and key not in known for opcode, key in _COPIES.items())
    return MemoryLevel("Shared", percent, read, None if uncounted else stored + copied)
