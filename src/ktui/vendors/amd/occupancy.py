"""The limits of a compute unit. RDNA's unit is the work-group processor, a pair of CUs."""

from functools import lru_cache

from ktui.model.occupancy import Residency
from ktui.vendors.amd.processors import Processor, find_processor
from ktui.vendors.features.occupancy import Occupancy, round_up

_LARGE_REGISTER_FILE = ("gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201", "gfx12-generic")
_BARRIERS_PER_CU = 16
_MAX_THREADS = 1024


def _vector_file(processor: Processor, wave_size: int) -> tuple[int, int]:
    """The registers of one SIMD, and the step in which they are handed out."""
    if processor.major < 10:
        return (512, 8) if processor.unified_registers else (256, 4)
    if processor.name in _LARGE_REGISTER_FILE:
        total, step = 1536, 24
    else:
        total, step = 1024, 16 if processor.version >= (10, 3) else 8
    return (total, step) if wave_size == 32 else (total // 2, step // 2)


def _wave_slots(processor: Processor) -> int:
    if processor.major < 10:
        return 8 if processor.unified_registers else 10
    return 16 if processor.version >= (10, 3) else 20


def _lds(processor: Processor) -> tuple[int, int]:
    """The bytes of one CU, and the step in which they are handed out."""
    if processor.version >= (12, 5):
        return 320 * 1024, 2048
    return (160 * 1024, 1280) if processor.name == "gfx950" else (64 * 1024, 512)


def lds_capacity(processor: Processor) -> int:
    """The most bytes that one workgroup can have."""
    return _lds(processor)[0]


@lru_cache(maxsize=4096)
def residency(
    processor: Processor,
    threads: int,
    vgprs: int,
    lds_bytes: int,
    *,
    sgprs: int = 0,
    wave_size: int | None = None,
    paired: bool = True,
) -> Residency:
    """`vgprs` includes any AGPRs of the same file. `paired` is RDNA's WGP mode."""
    wave_size = wave_size or processor.wave_size
    rdna = (10, 0) <= processor.version < (12, 5)
    cus = 2 if rdna and paired else 1
    simds = 2 * cus if rdna else 4
    waves = round_up(threads, wave_size) // wave_size
    max_waves = simds * _wave_slots(processor)
    limits = {"wave slots": max_waves // waves if threads <= _MAX_THREADS else 0}
    if waves > 1:
        limits["barriers"] = _BARRIERS_PER_CU * cus
    total, step = _vector_file(processor, wave_size)
    limits["VGPRs"] = total // round_up(max(vgprs, 1), step) * simds // waves
    if processor.major < 10 and sgprs > 0:
        limits["SGPRs"] = 800 // sgprs * simds // waves
    if lds_bytes > 0:
        total, step = _lds(processor)
        limits["LDS"] = total * cus // round_up(lds_bytes, step) if lds_bytes <= total else 0
    return Residency("WGP" if cus == 2 else "CU", "wave", threads, waves, max_waves, limits)


class AmdOccupancy(Occupancy):
    def estimate(self, target: str, threads: int, registers: int, shared_bytes: int) -> Residency | None:
        processor = find_processor(target.partition(":")[0])
        return residency(processor, threads, registers, shared_bytes) if processor and threads > 0 else None


FEATURE = AmdOccupancy
