"""The 64 bytes that tell the hardware how to launch a kernel, as LLVM's AMDGPU guide lays them out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ktui.model.binary import Field
from ktui.vendors.amd.processors import Processor

SIZE = 64
ENTRY = slice(16, 24)

_Applies = Callable[[Processor], bool]


class _Bits(NamedTuple):
    name: str
    shift: int
    width: int = 1
    directive: str = ""
    """What sets it in assembly, after `.amdhsa_`."""
    applies: _Applies = lambda _: True


class _Word(NamedTuple):
    name: str
    offset: int
    size: int
    directive: str = ""
    bits: tuple[_Bits, ...] = ()


def _between(first: tuple[int, int], before: tuple[int, int] = (99, 0)) -> _Applies:
    return lambda processor: first <= processor.version < before


_GFX10 = _between((10, 0))
_GFX12 = _between((12, 0))
_GFX125 = _between((12, 5))
_BEFORE_GFX12 = _between((0, 0), (12, 0))
_GFX11_ONLY = _between((11, 0), (12, 0))

_RSRC1 = (
    _Bits("GRANULATED_WORKITEM_VGPR_COUNT", 0, 6),
    _Bits("GRANULATED_WAVEFRONT_SGPR_COUNT", 6, 4),
    _Bits("PRIORITY", 10, 2),
    _Bits("FLOAT_ROUND_MODE_32", 12, 2, "float_round_mode_32"),
    _Bits("FLOAT_ROUND_MODE_16_64", 14, 2, "float_round_mode_16_64"),
    _Bits("FLOAT_DENORM_MODE_32", 16, 2, "float_denorm_mode_32"),
    _Bits("FLOAT_DENORM_MODE_16_64", 18, 2, "float_denorm_mode_16_64"),
    _Bits("PRIV", 20),
    _Bits("ENABLE_DX10_CLAMP", 21, 1, "dx10_clamp", _BEFORE_GFX12),
    _Bits("WG_RR_EN", 21, 1, "round_robin_scheduling", _GFX12),
    _Bits("DEBUG_MODE", 22),
    _Bits("ENABLE_IEEE_MODE", 23, 1, "ieee_mode", _BEFORE_GFX12),
    _Bits("DISABLE_PERF", 23, 1, "", _GFX12),
    _Bits("BULKY", 24),
    _Bits("CDBG_USER", 25),
    _Bits("FP16_OVFL", 26, 1, "fp16_overflow", _between((9, 0))),
    _Bits("FLAT_SCRATCH_IS_NV", 27, 1, "", _GFX125),
    _Bits("WGP_MODE", 29, 1, "workgroup_processor_mode", _between((10, 0), (12, 5))),
    _Bits("MEM_ORDERED", 30, 1, "memory_ordered", _GFX10),
    _Bits("FWD_PROGRESS", 31, 1, "forward_progress", _GFX10),
)
_RSRC2 = (
    _Bits("ENABLE_PRIVATE_SEGMENT", 0, 1, "enable_private_segment", lambda p: p.architected_scratch),
    _Bits(
        "ENABLE_PRIVATE_SEGMENT",
        0,
        1,
        "system_sgpr_private_segment_wavefront_offset",
        lambda p: not p.architected_scratch,
    ),
    _Bits("USER_SGPR_COUNT", 1, 5, "user_sgpr_count", _between((0, 0), (12, 5))),
    _Bits("USER_SGPR_COUNT", 1, 6, "user_sgpr_count", _GFX125),
    _Bits("ENABLE_TRAP_HANDLER", 6, 1, "", _BEFORE_GFX12),
    _Bits("ENABLE_DYNAMIC_VGPR", 6, 1, "", _between((12, 0), (12, 5))),
    _Bits("ENABLE_SGPR_WORKGROUP_ID_X", 7, 1, "system_sgpr_workgroup_id_x"),
    _Bits("ENABLE_SGPR_WORKGROUP_ID_Y", 8, 1, "system_sgpr_workgroup_id_y"),
    _Bits("ENABLE_SGPR_WORKGROUP_ID_Z", 9, 1, "system_sgpr_workgroup_id_z"),
    _Bits("ENABLE_SGPR_WORKGROUP_INFO", 10, 1, "system_sgpr_workgroup_info"),
    _Bits("ENABLE_VGPR_WORKITEM_ID", 11, 2, "system_vgpr_workitem_id"),
    _Bits("ENABLE_EXCEPTION_ADDRESS_WATCH", 13),
    _Bits("ENABLE_EXCEPTION_MEMORY", 14),
    _Bits("GRANULATED_LDS_SIZE", 15, 9),
    _Bits("ENABLE_EXCEPTION_FP_INVALID_OPERATION", 24, 1, "exception_fp_ieee_invalid_op"),
    _Bits("ENABLE_EXCEPTION_FP_DENORMAL_SOURCE", 25, 1, "exception_fp_denorm_src"),
    _Bits("ENABLE_EXCEPTION_FP_DIVISION_BY_ZERO", 26, 1, "exception_fp_ieee_div_zero"),
    _Bits("ENABLE_EXCEPTION_FP_OVERFLOW", 27, 1, "exception_fp_ieee_overflow"),
    _Bits("ENABLE_EXCEPTION_FP_UNDERFLOW", 28, 1, "exception_fp_ieee_underflow"),
    _Bits("ENABLE_EXCEPTION_FP_INEXACT", 29, 1, "exception_fp_ieee_inexact"),
    _Bits("ENABLE_EXCEPTION_INT_DIVIDE_BY_ZERO", 30, 1, "exception_int_div_zero"),
)
_RSRC3 = (
    _Bits("ACCUM_OFFSET", 0, 6, "", lambda p: p.unified_registers),
    _Bits("SHARED_VGPR_COUNT", 0, 4, "shared_vgpr_count", _between((10, 0), (12, 0))),
    _Bits("INST_PREF_SIZE", 4, 6, "inst_pref_size", _GFX11_ONLY),
    _Bits("INST_PREF_SIZE", 4, 8, "inst_pref_size", _GFX12),
    _Bits("TRAP_ON_START", 10, 1, "", _GFX11_ONLY),
    _Bits("TRAP_ON_END", 11, 1, "", _GFX11_ONLY),
    _Bits("GLG_EN", 13, 1, "", _GFX12),
    _Bits("NAMED_BAR_CNT", 14, 3, "named_barrier_count", _GFX125),
    _Bits("TG_SPLIT", 16, 1, "tg_split", lambda p: p.unified_registers),
    _Bits("ENABLE_DYNAMIC_VGPR", 17, 1, "", _GFX125),
    _Bits("TCP_SPLIT", 18, 3, "", _GFX125),
    _Bits("ENABLE_DIDT_THROTTLE", 21, 1, "", _GFX125),
    _Bits("IMAGE_OP", 31, 1, "", _between((11, 0))),
)
_PROPERTIES = (
    _Bits("ENABLE_SGPR_PRIVATE_SEGMENT_BUFFER", 0, 1, "user_sgpr_private_segment_buffer"),
    _Bits("ENABLE_SGPR_DISPATCH_PTR", 1, 1, "user_sgpr_dispatch_ptr"),
    _Bits("ENABLE_SGPR_QUEUE_PTR", 2, 1, "user_sgpr_queue_ptr"),
    _Bits("ENABLE_SGPR_KERNARG_SEGMENT_PTR", 3, 1, "user_sgpr_kernarg_segment_ptr"),
    _Bits("ENABLE_SGPR_DISPATCH_ID", 4, 1, "user_sgpr_dispatch_id"),
    _Bits("ENABLE_SGPR_FLAT_SCRATCH_INIT", 5, 1, "user_sgpr_flat_scratch_init"),
    _Bits("ENABLE_SGPR_PRIVATE_SEGMENT_SIZE", 6, 1, "user_sgpr_private_segment_size"),
    _Bits("ENABLE_WAVEFRONT_SIZE32", 10, 1, "wavefront_size32", _GFX10),
    _Bits("USES_DYNAMIC_STACK", 11, 1, "uses_dynamic_stack"),
)
_PRELOAD = (
    _Bits("KERNARG_PRELOAD_SPEC_LENGTH", 0, 7, "user_sgpr_kernarg_preload_length"),
    _Bits("KERNARG_PRELOAD_SPEC_OFFSET", 7, 9, "user_sgpr_kernarg_preload_offset"),
)
WORDS = (
    _Word("GROUP_SEGMENT_FIXED_SIZE", 0, 4, "group_segment_fixed_size"),
    _Word("PRIVATE_SEGMENT_FIXED_SIZE", 4, 4, "private_segment_fixed_size"),
    _Word("KERNARG_SIZE", 8, 4, "kernarg_size"),
    _Word("reserved", 12, 4),
    _Word("KERNEL_CODE_ENTRY_BYTE_OFFSET", 16, 8),
    _Word("reserved", 24, 20),
    _Word("COMPUTE_PGM_RSRC3", 44, 4, bits=_RSRC3),
    _Word("COMPUTE_PGM_RSRC1", 48, 4, bits=_RSRC1),
    _Word("COMPUTE_PGM_RSRC2", 52, 4, bits=_RSRC2),
    _Word("KERNEL_CODE_PROPERTIES", 56, 2, bits=_PROPERTIES),
    _Word("KERNARG_PRELOAD", 58, 2, bits=_PRELOAD),
    _Word("reserved", 60, 4),
)

_ROUNDING = ("to nearest even", "towards +inf", "towards -inf", "towards 0")
_DENORMALS = ("flush sources and results", "flush results", "flush sources", "keep")
_NAMED_VALUES = {
    "FLOAT_ROUND_MODE_32": _ROUNDING,
    "FLOAT_ROUND_MODE_16_64": _ROUNDING,
    "FLOAT_DENORM_MODE_32": _DENORMALS,
    "FLOAT_DENORM_MODE_16_64": _DENORMALS,
    "ENABLE_VGPR_WORKITEM_ID": ("x", "x, y", "x, y, z", "undefined"),
    "WGP_MODE": ("one CU", "both CUs of a WGP"),
    "ENABLE_WAVEFRONT_SIZE32": ("wave64", "wave32"),
}
# Assemblers refuse these on some targets even as 0, which is their default.
_ONLY_IF_SET = (
    "user_sgpr_private_segment_buffer", "user_sgpr_flat_scratch_init", "uses_dynamic_stack",
    "user_sgpr_kernarg_preload_length", "user_sgpr_kernarg_preload_offset", "shared_vgpr_count",
    "inst_pref_size", "named_barrier_count",
)  # fmt: skip
_ADDRESSABLE_SGPRS = 102
EXTRA_SGPRS = 6
"""VCC, the XNACK mask and flat scratch, which assemblers for gfx8 and gfx9 add by default."""


def vgpr_step(processor: Processor, wave_size: int) -> int:
    """A descriptor counts VGPRs in steps of this many."""
    if _GFX125(processor):
        return 16
    return 8 if processor.unified_registers or wave_size == 32 else 4


@cache
def _bits_of(word: _Word, processor: Processor) -> tuple[_Bits, ...]:
    return tuple(bits for bits in word.bits if bits.applies(processor))


@dataclass(frozen=True)
class Descriptor:
    data: bytes
    processor: Processor
    address: int
    offset: int

    def __getitem__(self, name: str) -> int:
        """0 for a field that this generation lacks."""
        word, bits = _places(self.processor).get(name, (None, None))
        return 0 if word is None else self._value(word, bits)

    @property
    def entry(self) -> int:
        """The address of the kernel's code."""
        return self.address + int.from_bytes(self.data[ENTRY], "little", signed=True)

    @property
    def wave_size(self) -> int:
        return 32 if self["ENABLE_WAVEFRONT_SIZE32"] or _GFX125(self.processor) else 64

    @property
    def vgprs(self) -> int:
        """As allocated: rounded up, and with any AGPRs of the same file."""
        return (self["GRANULATED_WORKITEM_VGPR_COUNT"] + 1) * vgpr_step(self.processor, self.wave_size)

    @property
    def sgprs(self) -> int | None:
        """As allocated. From gfx10 on every wave has them all."""
        return None if _GFX10(self.processor) else (self["GRANULATED_WAVEFRONT_SGPR_COUNT"] + 1) * 8

    def fields(self) -> list[Field]:
        return [
            Field(
                word.name,
                self._word_text(word),
                self.offset + word.offset,
                word.size,
                self._meaning(word.name, self._value(word)),
                tuple(self._bit_fields(word)),
            )
            for word in WORDS
        ]

    def directives(self) -> dict[str, int]:
        """What to write after `.amdhsa_`. Bits that no directive sets are lost."""
        found = {word.directive: self._value(word) for word in WORDS if word.directive}
        found["next_free_vgpr"] = self.vgprs
        found["next_free_sgpr"] = min(self.sgprs - EXTRA_SGPRS, _ADDRESSABLE_SGPRS) if self.sgprs else 106
        if self.processor.unified_registers:
            found["accum_offset"] = (self["ACCUM_OFFSET"] + 1) * 4
        for word in sorted(WORDS, key=lambda word: -word.offset):
            found |= {
                b.directive: self._value(word, b) for b in _bits_of(word, self.processor) if b.directive
            }
        if found.get("named_barrier_count"):
            found["named_barrier_count"] *= 4
        return {name: value for name, value in found.items() if value or name not in _ONLY_IF_SET}

    def _value(self, word: _Word, bits: _Bits | None = None) -> int:
        value = int.from_bytes(self.data[word.offset : word.offset + word.size], "little")
        return value >> bits.shift & (1 << bits.width) - 1 if bits else value

    def _word_text(self, word: _Word) -> str:
        if word.offset == ENTRY.start:
            return f"{self.entry - self.address:#x}"
        value = self._value(word)
        return (
            f"{value:#0{2 + 2 * word.size}x}"
            if word.bits
            else str(value)
            if word.directive
            else f"{value:#x}"
        )

    def _bit_fields(self, word: _Word) -> Iterator[Field]:
        unnamed = self._value(word) if word.bits else 0
        for bits in _bits_of(word, self.processor):
            value, last = self._value(word, bits), bits.shift + bits.width - 1
            unnamed &= ~(value << bits.shift)
            place = f"[{last}:{bits.shift}]" if bits.width > 1 else f"[{last}]"
            offset, size = self.offset + word.offset + bits.shift // 8, last // 8 - bits.shift // 8 + 1
            yield Field(
                bits.name, str(value), offset, size, f"{place} {self._meaning(bits.name, value)}".strip()
            )
        if unnamed:
            yield Field("reserved", f"{unnamed:#x}", self.offset + word.offset, word.size, "should be 0")

    def _meaning(self, name: str, value: int) -> str:
        if name in _NAMED_VALUES:
            return _NAMED_VALUES[name][value]
        if name == "GRANULATED_WAVEFRONT_SGPR_COUNT":
            return f"{self.sgprs} SGPRs" if self.sgprs else "ignored from gfx10 on"
        return {
            "GROUP_SEGMENT_FIXED_SIZE": "bytes of LDS per workgroup",
            "PRIVATE_SEGMENT_FIXED_SIZE": "bytes of scratch per thread",
            "KERNARG_SIZE": "bytes of arguments" if value else "not stated: see the metadata",
            "KERNEL_CODE_ENTRY_BYTE_OFFSET": f"code at {self.entry:#x}",
            "GRANULATED_WORKITEM_VGPR_COUNT": f"{self.vgprs} VGPRs",
            "ACCUM_OFFSET": f"AGPRs start at {(value + 1) * 4}",
            "INST_PREF_SIZE": f"{value * 128} bytes",
            "NAMED_BAR_CNT": f"{value * 4} barriers",
            "KERNARG_PRELOAD_SPEC_LENGTH": "dwords",
            "KERNARG_PRELOAD_SPEC_OFFSET": "dwords",
            "reserved": "should be 0" if value else "",
        }.get(name, "")


@cache
def _places(processor: Processor) -> dict[str, tuple[_Word, _Bits | None]]:
    places: dict[str, tuple[_Word, _Bits | None]] = {word.name: (word, None) for word in WORDS}
    return places | {bits.name: (word, bits) for word in WORDS for bits in _bits_of(word, processor)}
