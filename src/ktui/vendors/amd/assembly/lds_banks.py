"""How each target's LDS serves the lanes of a wave.

The read phases of gfx942, gfx950, gfx1100 and gfx1201 are the measurements in nod-ai/amd-shark-ai.
Those of gfx942's 128-bit stores are from Composable Kernel's manual. Those of gfx950's 64-bit stores and
96-bit reads are the measurements in HazyResearch/HipKittens.
"""

import functools

from ktui.model.layout import Banks
from ktui.vendors.amd.isa import Arch

Phases = tuple[tuple[int, ...], ...]

_MEASURED = ("gfx942", "gfx950", "gfx1100", "gfx1201")
_ALSO_KNOWN = {("gfx942", "ds_write_b128"), ("gfx950", "ds_write_b64"), ("gfx950", "ds_read_b96")}
_SEGMENT_BYTES = 64 * 1024


def _runs(*starts: int) -> tuple[int, ...]:
    return tuple(lane for start in starts for lane in range(start, start + 4))


_INTERLEAVED_8 = (_runs(0, 20), _runs(4, 16), _runs(8, 28), _runs(12, 24))
_INTERLEAVED_16 = (_runs(0, 12, 20, 24), _runs(4, 8, 16, 28))


def _consecutive(size: int, wave_size: int) -> Phases:
    return tuple(tuple(range(start, start + size)) for start in range(0, wave_size, size))


@functools.lru_cache(maxsize=512)
def banks_for(arch: Arch, wave_size: int, name: str, kind: str, width: int) -> Banks:
    is_read = kind == "load"
    # Only gfx950's reads of one, two and four words have the wider path.
    count = 64 if arch.is_gfx125x or (arch.name == "gfx950" and is_read and width != 12) else 32
    words = 1 if width <= 4 else 2 if width <= 8 else 4
    phases = _consecutive(min(wave_size, count // words), wave_size)
    if words == 4 and is_read and arch.major < 12:
        half = _INTERLEAVED_16 if count == 64 else _INTERLEAVED_8
        phases = tuple(tuple(lane + base for lane in p) for base in range(0, wave_size, 32) for p in half)
    assumed = _assumption(arch, wave_size, name, kind, width)
    return Banks(count, phases, assumed, segment_bytes=_SEGMENT_BYTES if arch.is_gfx125x else None, ports=2)


def _assumption(arch: Arch, wave_size: int, name: str, kind: str, width: int) -> str:
    if name.startswith("tensor_"):
        return "a tensor copy moves consecutive bytes, and is taken to have no conflicts"
    if (arch.name, name) in _ALSO_KNOWN:
        return ""
    if arch.name not in _MEASURED:
        return f"the lane phases of {arch.name} have not been measured"
    if wave_size != arch.default_wave_size:
        return "only the lane phases of wave32 have been measured"
    if kind != "load" or not name.startswith("ds_"):
        return f"the lane phases of {name} have not been measured"
    is_plain = width in (4, 8, 16) and not any(part in name for part in ("_tr", "read2", "2addr"))
    return "" if is_plain else "only the lane phases of plain b32, b64 and b128 reads have been measured"


def cache_line_bytes(arch: Arch) -> int:
    return 128 if arch.major >= 10 or (arch.major == 9 and arch.minor >= 4) else 64
