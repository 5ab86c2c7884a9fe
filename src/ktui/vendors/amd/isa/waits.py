"""The counters of unfinished memory instructions, and the instructions that wait on them."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from ktui.vendors.amd.isa.arch import Arch
from ktui.vendors.amd.isa.classes import SCALAR_MEMORY, VECTOR_MEMORY
from ktui.vendors.amd.isa.instruction import Instruction

T = TypeVar("T")

_FIELD = re.compile(r"(?:depctr_)?([a-z_]+?)(?:_sat)?\s*\(\s*(0x[\da-f]{1,8}|\d{1,9})\s*\)", re.ASCII)
_GFX12_COUNTERS = ("loadcnt", "storecnt", "dscnt", "kmcnt", "samplecnt", "bvhcnt", "expcnt")
_ALL_COUNTERS = (*_GFX12_COUNTERS, "asynccnt", "tensorcnt", "xcnt", "va_vdst", "vm_vsrc")
_ALU_FIELDS = {"va_vdst": (12, 15), "vm_vsrc": (2, 7)}
"""The shift of each field of `s_wait_alu`, and the value that does not wait."""


def returns_data(instruction: Instruction) -> bool:
    """Whether a vector or scalar memory atomic hands back the old value."""
    modifiers = instruction.modifiers
    return "glc" in modifiers or "sc0" in modifiers or "RETURN" in modifiers.get("th", "")


def counters_of(instruction: Instruction, arch: Arch) -> tuple[str, ...]:
    """The counters that stay raised until it finishes. Empty for all but memory instructions and messages."""
    name = instruction.name
    return _counters(name, arch.major, "atomic" in name and returns_data(instruction))


@functools.lru_cache(maxsize=4096)
def _counters(name: str, major: int, returns: bool) -> tuple[str, ...]:
    lds = "dscnt" if major >= 12 else "lgkmcnt"
    if name.startswith(("ds_param_load", "ds_direct_load", "lds_param", "lds_direct")) or name in (
        "exp",
        "export",
    ):
        return ("expcnt",)
    if "prefetch" in name:
        return ()
    if name.startswith((*SCALAR_MEMORY, "s_sendmsg", "s_get_barrier_state")):
        return ("kmcnt" if major >= 12 else "lgkmcnt",)
    if name.startswith("tensor_"):
        return ("tensorcnt",)
    if "_async_" in name:
        return ("asynccnt",)
    if name.startswith("ds_"):
        return (lds,)
    if not name.startswith(VECTOR_MEMORY) or (major < 12 and name.startswith(("buffer_gl", "buffer_wbinv"))):
        return ()
    stores = "store" in name or "_wb" in name or ("atomic" in name and not returns)
    if major < 12:
        memory = "vscnt" if stores and major >= 10 else "vmcnt"
    elif name.startswith(("image_sample", "image_gather", "image_msaa")):
        memory = "samplecnt"
    else:
        memory = "bvhcnt" if name.startswith("image_bvh") else "storecnt" if stores else "loadcnt"
    return (memory, lds) if name.startswith("flat_") else (memory,)


def finishes_in_order(instruction: Instruction) -> bool:
    """Scalar loads and messages do not, so only a wait for zero proves that one has finished."""
    return not instruction.name.startswith("s_")


def counter_limit(counter: str, arch: Arch) -> int:
    """The largest value of a counter. A wait for that many does not wait."""
    if counter == "vmcnt":
        return 63 if arch.major >= 9 else 15
    if counter == "lgkmcnt":
        return 63 if arch.major >= 10 else 15
    return {"kmcnt": 31, "expcnt": 7, "bvhcnt": 7, "va_vdst": 15, "vm_vsrc": 7}.get(counter, 63)


def wait_limits(instruction: Instruction, arch: Arch) -> Mapping[str, int]:
    """How many operations each counter may still hold after it. Empty unless it is a wait."""
    name, operands = instruction.name, instruction.operands
    if not name.startswith("s_wait"):
        return {}
    if name == "s_wait_idle":
        return dict.fromkeys((*_ALL_COUNTERS, "vmcnt", "vscnt", "lgkmcnt"), 0)
    number = int(operands[-1].value) if operands and operands[-1].kind == "integer" else None
    if number is None:
        fields = _FIELD.findall(instruction.text.lower())
        limits = {field: int(value, 16 if "x" in value else 10) for field, value in fields}
    elif name in ("s_wait_alu", "s_waitcnt_depctr"):
        limits = {field: number >> shift & mask for field, (shift, mask) in _ALU_FIELDS.items()}
    elif name == "s_waitcnt":
        limits = _unpack(number, arch)
    elif name.endswith("cnt_dscnt"):
        limits = {name.split("_")[2]: number >> 8 & 63, "dscnt": number & 63}
    else:
        limits = {name.rpartition("_")[2]: number} if name.endswith("cnt") else {}
    return {counter: limit for counter, limit in limits.items() if 0 <= limit < counter_limit(counter, arch)}


def _unpack(number: int, arch: Arch) -> dict[str, int]:
    if arch.major >= 12:
        return dict.fromkeys(_GFX12_COUNTERS, 0) if number == 0 else {}
    if arch.major == 11:
        return {"vmcnt": number >> 10 & 63, "lgkmcnt": number >> 4 & 63, "expcnt": number & 7}
    return {
        "vmcnt": number & 15 | (number >> 14 & 3) << 4 if arch.major >= 9 else number & 15,
        "lgkmcnt": number >> 8 & counter_limit("lgkmcnt", arch),
        "expcnt": number >> 4 & 7,
    }


def wait_text(counter: str, limit: int, arch: Arch) -> str:
    """The instruction that waits until `counter` holds at most `limit`."""
    if counter in _ALU_FIELDS:
        return f"s_wait_alu depctr_{counter}({limit})"
    if arch.major >= 12:
        return f"s_wait_{counter} {limit}"
    return f"s_waitcnt_vscnt null, {limit}" if counter == "vscnt" else f"s_waitcnt {counter}({limit})"


class WaitTracker(Generic[T]):
    """Follows one wave's instructions in the order that they ran."""

    def __init__(self, arch: Arch) -> None:
        self._arch = arch
        self._pending: dict[str, list[T]] = {}

    def step(self, instruction: Instruction, token: T) -> list[T]:
        """For a wait, returns the tokens of the instructions that it is the first to wait for."""
        for counter in counters_of(instruction, self._arch):
            self._pending.setdefault(counter, []).append(token)
        finished: list[T] = []
        for counter, limit in wait_limits(instruction, self._arch).items():
            pending = self._pending.get(counter, [])
            count = max(0, len(pending) - limit)
            finished += pending[:count]
            del pending[:count]
        return finished


def waited_for(instructions: Iterable[Instruction], arch: Arch) -> dict[int, list[int]]:
    """By the index of each wait, the indexes of the memory instructions that it waits for."""
    tracker: WaitTracker[int] = WaitTracker(arch)
    steps = ((index, tracker.step(instruction, index)) for index, instruction in enumerate(instructions))
    return {index: sorted(set(finished)) for index, finished in steps if finished}
