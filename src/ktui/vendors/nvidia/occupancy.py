"""The limits of an SM, and the allocation rules of CUDA's occupancy calculator."""

import re

from ktui.model.occupancy import Residency
from ktui.vendors.features.occupancy import Occupancy, round_up

_REGISTERS = 65536
_PARTITIONS = 4
_MAX_THREADS = 1024

# Resident warps, resident blocks and KiB of shared memory, by compute capability.
_SMS = {
    70: (64, 32, 96),
    72: (64, 32, 96),
    75: (32, 16, 64),
    80: (64, 32, 164),
    86: (48, 16, 100),
    87: (48, 16, 164),
    89: (48, 24, 100),
    90: (64, 32, 228),
    100: (64, 32, 228),
    103: (64, 32, 228),
    110: (48, 24, 228),
    120: (48, 24, 100),
    121: (48, 24, 100),
}


def reserved_shared_bytes(capability: int) -> int:
    """What the system takes of each block's shared memory."""
    return 1024 if capability >= 80 else 0


def residency(target: str, threads: int, registers: int, shared_bytes: int) -> Residency | None:
    found = re.fullmatch(r"sm_(\d+)[a-z]?", target)
    if not found or (capability := int(found[1])) not in _SMS or threads < 1:
        return None
    max_warps, max_blocks, shared_kib = _SMS[capability]
    warps = round_up(threads, 32) // 32
    limits = {"warp slots": max_warps // warps if threads <= _MAX_THREADS else 0, "block slots": max_blocks}
    if registers > 0:
        per_partition = _REGISTERS // _PARTITIONS // round_up(registers * 32, 256)
        limits["registers"] = per_partition * _PARTITIONS // warps
    if shared := round_up(shared_bytes + reserved_shared_bytes(capability), 128 if capability >= 80 else 256):
        limits["shared memory"] = shared_kib * 1024 // shared
    return Residency("SM", "warp", threads, warps, max_warps, limits)


class NvidiaOccupancy(Occupancy):
    def estimate(self, target: str, threads: int, registers: int, shared_bytes: int) -> Residency | None:
        return residency(target, threads, registers, shared_bytes)


FEATURE = NvidiaOccupancy
