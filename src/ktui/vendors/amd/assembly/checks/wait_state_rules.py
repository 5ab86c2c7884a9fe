"""How many wait states must lie between two instructions on gfx90a, gfx942 and gfx950.

The numbers are those of LLVM 22's hazard recogniser, and of the tables of manually inserted wait states in
AMD's CDNA guides.
"""

import functools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ktui.vendors.amd.assembly.checks.pipes import is_transcendental
from ktui.vendors.amd.assembly.modes import hardware_field
from ktui.vendors.amd.isa import Arch, Instruction
from ktui.vendors.amd.isa.classes import SCALAR_MEMORY, VECTOR_MEMORY
from ktui.vendors.amd.isa.effects import DPP_CONTROLS, Effects
from ktui.vendors.amd.isa.matrix import Matrix, matrix_of
from ktui.vendors.amd.isa.registers import EXEC, M0, REGISTER_COUNT, VCC, VECTOR_BITS, register_bits

Unit = Literal["matrix", "valu", "vmem", "lds", "smem", "salu"]

_EXEC, _VCC, _M0 = register_bits(EXEC, 2), register_bits(VCC, 2), register_bits(M0)
_SCALAR_BITS = register_bits(0, EXEC)
_DOUBLE_UNIT = register_bits(REGISTER_COUNT)
_SKIPPING = register_bits(REGISTER_COUNT + 1)
_HARDWARE_REGISTERS = REGISTER_COUNT + 2
"""The double-precision unit, VSKIP and the hardware registers get bits after the real registers."""
_MODE, _TRAP_STATUS, _VSKIP_FIELD = 1, 3, 1 << 28
_ZERO_FLAGS = {"vccz": _VCC, "src_vccz": _VCC, "execz": _EXEC, "src_execz": _EXEC}
_LANE_ACCESS = ("v_readlane", "v_readfirstlane", "v_writelane")
_CARRIES = ("v_addc", "v_subb")
_DOUBLE_FMA = ("v_fma_f64", "v_fmac_f64")
_READS_M0_EARLY = ("s_sendmsg", "s_ttracedata", "s_movrel")
_WRITES_4_BITS = re.compile(r"v_cvt_scalef32_(?:sr_)?pk_fp4_")
_WRITES_A_BYTE = re.compile(r"v_cvt_(?:scalef32_)?sr_[fb][fp]8_")


class Reason(NamedTuple):
    text: str
    is_disputed: bool = False
    """LLVM waits here, but AMD's guide does not ask for it, or AMD's own kernels do without."""
    is_beyond_llvm: bool = False
    """LLVM 22 does not wait here, but AMD's guide or a later LLVM does."""


MATRIX_RESULT = Reason("a matrix result")
MATRIX_ADDEND = Reason("a matrix instruction's C operand")
MATRIX_INPUT = Reason("a VALU result in a matrix instruction")
DOUBLE_UNIT = Reason("an f64 multiply-add after an f64 matrix instruction")
DOT_RESULT = Reason("a dot product")
SCALAR_IN_MEMORY = Reason("a VALU-written SGPR in a memory instruction")
SCALAR_IN_VALU = Reason("a VALU-written SGPR")
LANE_SELECT = Reason("a VALU-written lane number")
LANE_READ = Reason("a lane read of a VALU result")
DIVISION_FLAG = Reason("a VALU-written VCC in v_div_fmas")
EXEC_MASK = Reason("a VALU-written EXEC")
CROSS_LANE = Reason("a VALU result that moves across lanes")
TRANSCENDENTAL = Reason("a transcendental result")
PARTIAL_RESULT = Reason("a result that fills part of a register")
STORE_DATA = Reason("the data of a wide store")
M0_VALUE = Reason("a new M0")
HARDWARE_REGISTER = Reason("a hardware register")
ZERO_FLAG = Reason("VCCZ or EXECZ as an operand")
VECTOR_SKIP = Reason("a change of VSKIP")
OTHER_ADDEND = Reason("a result that another kind of matrix instruction takes as C", is_beyond_llvm=True)
OFFSET_STORE_DATA = Reason("the data of a wide store with an offset in an SGPR", is_beyond_llvm=True)
MASK = Reason("a VALU-written mask in v_cndmask", is_disputed=True)
CARRY = Reason("a VALU-written carry", is_disputed=True)
PACKED_RESULT = Reason("a packed result", is_disputed=True)
LOW_RESULT = Reason("a result that fills the low part of a register", is_disputed=True)
BESIDE_DPP = Reason("another operand of a DPP instruction, or a loaded one", is_disputed=True)
M0_IN_BUFFER_LOAD = Reason("a new M0 in a buffer load to LDS", is_disputed=True)
REPLACED = Reason("a VALU-written register that a scalar instruction has replaced since", is_disputed=True)
REPLAY = Reason("a run of memory instructions that XNACK could not replay", is_disputed=True)

Need = tuple[int, Reason, int]
"""The wait states, why, and the registers that the two instructions must share for that."""


class Role(NamedTuple):
    """What the rules need to know of one instruction. Sets of registers are bits."""

    instruction: Instruction
    unit: Unit
    states: int
    """The wait states that it provides."""
    reach: int
    """The most that any later instruction needs after it."""
    exposed: int
    """A later instruction needs none unless its `touched` meets these."""
    touched: int
    reads: int
    writes: int
    matrix: Matrix | None
    is_dpp: bool
    is_plain: bool
    """As a consumer, it needs nothing after an ordinary VALU write of a VGPR."""
    forwarding: Reason | None
    """Why the next instruction cannot use its result, if so."""


def has_wait_state_rules(arch: Arch) -> bool:
    return arch.name == "gfx90a" or (arch.major == 9 and arch.minor >= 4)


@functools.lru_cache(maxsize=4096)
def _unit(name: str) -> Unit:
    if name.startswith("v_"):
        return "valu"
    if name.startswith(VECTOR_MEMORY):
        return "vmem"
    return "lds" if name.startswith("ds_") else "smem" if name.startswith(SCALAR_MEMORY) else "salu"


def role_of(instruction: Instruction, effects: Effects, arch: Arch) -> Role:
    name, (reads, writes, _) = instruction.name, effects
    unit, matrix, forwarding = _unit(name), None, None
    states, reach, exposed, touched = 1, 0, writes, reads | writes
    is_dpp = not DPP_CONTROLS.isdisjoint(instruction.modifiers)
    if unit == "valu" and (matrix := matrix_of(instruction, arch)):
        unit, reach, exposed = (
            "matrix",
            19 if matrix.unit == "double" else matrix.passes + 4,
            writes | matrix.addend,
        )
        exposed |= _DOUBLE_UNIT if matrix.unit == "double" else 0
    elif unit == "valu":
        reach = 5 if writes & ~VECTOR_BITS else 3 if name.startswith("v_dot") else 2
        forwarding = _forwarding(instruction) if arch.minor >= 4 else None
        touched |= _EXEC | _tested_for_zero(instruction) | (_DOUBLE_UNIT if name in _DOUBLE_FMA else 0)
    elif unit in ("vmem", "lds"):
        reach, exposed = 2, writes | _wide_data(instruction, effects)
        touched |= _M0
    elif name == "s_nop":
        states += int(instruction.operands[0].value) & 15 if instruction.operands else 0
    elif name.startswith(("s_setreg", "s_getreg")):
        register, field = hardware_field(instruction)
        bit = register_bits(_HARDWARE_REGISTERS + ((register or 0) & 63))
        skips = _SKIPPING if register == _MODE and field & _VSKIP_FIELD else 0
        exposed = bit | skips if name.startswith("s_setreg") else writes & _M0
        reach, touched = 2, touched | bit
    elif name == "s_setvskip":
        reach, exposed = 2, register_bits(_HARDWARE_REGISTERS + _MODE)
    elif name.startswith("s_rfe"):
        touched |= register_bits(_HARDWARE_REGISTERS + _TRAP_STATUS)
    else:
        reach, exposed = 1, writes & _M0 if unit == "salu" else 0
        touched |= _M0 if name.startswith(_READS_M0_EARLY) else 0
    touched |= 0 if unit in ("salu", "smem") else _SKIPPING
    is_plain = not (matrix or is_dpp or name.startswith((*_LANE_ACCESS, "v_permlane")))
    return Role(
        instruction,
        unit,
        states,
        reach,
        exposed,
        touched,
        reads,
        writes,
        matrix,
        is_dpp,
        is_plain,
        forwarding,
    )


def _tested_for_zero(instruction: Instruction) -> int:
    return sum({_ZERO_FLAGS.get(operand.text, 0) for operand in instruction.operands})


def _wide_data(instruction: Instruction, effects: Effects) -> int:
    """A store of more than 64 bits reads its data late."""
    name, operands = instruction.name, instruction.operands
    if name.startswith(("ds_", "image_")) or not ("store" in name or "atomic" in name) or len(operands) < 2:
        return 0
    data = operands[0] if "buffer" in name else next(iter(operands[effects.results + 1 :]), None)
    return data.bits if data and data.size > 2 else 0


def _forwarding(instruction: Instruction) -> Reason | None:
    name, modifiers = instruction.name, instruction.modifiers
    if is_transcendental(name):
        return TRANSCENDENTAL
    if modifiers.get("dst_sel") in ("WORD_0", "BYTE_0"):
        # LLVM waits for any part, but AMD's guide only for one whose bits are moved.
        return LOW_RESULT
    if modifiers.get("dst_sel", "DWORD") != "DWORD" or _WRITES_4_BITS.match(name):
        return PARTIAL_RESULT
    if name.startswith("v_pk_") or "_mix" in name:
        default = "[1" if name.startswith("v_pk_") and name != "v_pk_fmac_f16" else "[0"
        return PACKED_RESULT if modifiers.get("op_sel_hi", default).startswith("[1") else None
    selected = modifiers.get("op_sel", "").strip("[]").split(",")
    # The last entry of op_sel is the result's, if there is one more than the sources.
    first = 2 if _WRITES_A_BYTE.match(name) else max(len(instruction.operands) - 1, len(selected) - 1)
    return PARTIAL_RESULT if "1" in selected[first:] else None


def needs(first: Role, second: Role, arch: Arch) -> list[Need]:
    """What `second` needs after `first`."""
    if first.matrix:
        found = _after_matrix(first, first.matrix, second, arch)
    elif first.unit == "valu":
        found = _after_valu(first, second, arch)
    elif first.unit == "salu":
        found = _after_salu(first, second)
    else:
        found = _after_memory(first, second, arch)
    return [need for need in found if need[0] and need[2]]


def _after_salu(first: Role, second: Role) -> Iterator[Need]:
    name, modifiers = second.instruction.name, second.instruction.modifiers
    shared = first.exposed & second.touched
    yield (
        1 if name.startswith("s_rfe") else 2,
        HARDWARE_REGISTER,
        shared & -register_bits(_HARDWARE_REGISTERS),
    )
    yield 2, VECTOR_SKIP, shared & _SKIPPING
    goes_to_lds = second.unit == "vmem" and ("lds" in modifiers or "_lds" in name)
    if goes_to_lds or name.startswith(_READS_M0_EARLY) or "addtid" in name or "gds" in modifiers:
        yield 1, M0_IN_BUFFER_LOAD if name.startswith("buffer_load") else M0_VALUE, first.writes & _M0


def _after_memory(first: Role, second: Role, arch: Arch) -> Iterator[Need]:
    if second.unit in ("valu", "matrix"):
        store, data = first.instruction, first.exposed & ~first.writes & second.writes
        if data and "buffer" in store.name and store.operands[-1].kind == "register":
            yield 1 if arch.minor >= 4 else 0, OFFSET_STORE_DATA, data
        else:
            yield 2 if arch.minor >= 4 else 1, STORE_DATA, data
    if second.is_dpp:
        yield 2, BESIDE_DPP, first.writes & second.reads


def _after_valu(first: Role, second: Role, arch: Arch) -> Iterator[Need]:
    result, name = first.writes & VECTOR_BITS, second.instruction.name
    is_dot = first.instruction.name.startswith("v_dot")
    operands = second.instruction.operands
    if first.writes != result:
        yield from _after_scalar_result(first.writes & ~VECTOR_BITS, second, arch)
    if second.matrix:
        yield 0 if is_dot else 2, MATRIX_INPUT, result & second.reads
    elif is_dot and name == first.instruction.name:
        yield 3, DOT_RESULT, result & sum({operand.bits for operand in operands[1:3]})
    elif is_dot:
        yield 3, DOT_RESULT, result & second.touched
    if second.is_dpp:
        moved = next((operand.bits for operand in operands[1:] if operand.is_vector), 0)
        yield 2, CROSS_LANE, result & moved
        yield 2, BESIDE_DPP, result & second.reads & ~moved
    elif name.startswith("v_permlane"):
        yield 2, CROSS_LANE, result & second.reads
    elif name.startswith(("v_readlane", "v_readfirstlane")) and arch.minor >= 4:
        yield 1, LANE_READ, result & second.reads
    if first.forwarding is TRANSCENDENTAL:
        if second.unit in ("valu", "matrix") and not is_transcendental(name):
            yield 1, TRANSCENDENTAL, result & second.reads
    elif first.forwarding and second.unit in ("valu", "matrix"):
        yield 1, first.forwarding, result & second.touched


def _after_scalar_result(written: int, second: Role, arch: Arch) -> Iterator[Need]:
    name, operands = second.instruction.name, second.instruction.operands
    if second.unit == "vmem":
        yield 5, SCALAR_IN_MEMORY, written & second.reads & _SCALAR_BITS
    if second.unit not in ("valu", "matrix"):
        return
    yield 5, ZERO_FLAG, written & _tested_for_zero(second.instruction)
    if name.startswith(("v_readlane", "v_writelane")) and operands:
        yield 4, LANE_SELECT, written & operands[-1].bits
    if name.startswith("v_div_fmas"):
        yield 4, DIVISION_FLAG, written & _VCC
    waits_for_exec = second.matrix or name.startswith("v_permlane")
    if second.is_dpp or waits_for_exec or (name.startswith(_LANE_ACCESS) and arch.minor >= 4):
        yield 5 if second.is_dpp else 4, EXEC_MASK, written & _EXEC
    if arch.minor < 4:
        return
    named = sum({operand.bits for operand in operands[1:] if operand.bits & _EXEC})
    read = written & (second.reads & _SCALAR_BITS | named)
    per_lane = 0
    if name.startswith(("v_cndmask", *_CARRIES)) and operands:
        per_lane = _VCC if len(operands) == 3 else operands[-1].bits
        yield 2, MASK if name.startswith("v_cndmask") else CARRY, read & per_lane
    yield 2, SCALAR_IN_VALU, read & ~per_lane


def _after_matrix(first: Role, matrix: Matrix, second: Role, arch: Arch) -> Iterator[Need]:
    result, ready = first.writes, _until_ready(matrix, arch)
    if second.matrix:
        yield ready, MATRIX_RESULT, result & second.matrix.factors
        is_same, added = result == second.matrix.addend, result & second.matrix.addend
        yield _until_added(matrix, second.matrix, is_same, arch), MATRIX_RESULT, added
        if arch.minor >= 4 and matrix.unit != "double":
            # The guide has a result forwarded only within one unit, and between equal numbers of passes.
            is_forwarded = is_same and matrix.passes == second.matrix.passes
            if not is_forwarded or (matrix.unit == "xdl" and second.matrix.unit != "xdl"):
                yield matrix.passes + (matrix.unit == "xdl"), OTHER_ADDEND, added
    elif matrix.unit == "double":
        is_small = matrix.passes == 4
        stored = 9 if is_small else 18
        yield ready if second.unit == "valu" else stored, MATRIX_RESULT, result & second.reads
        yield 6 if is_small else 11, MATRIX_RESULT, result & second.writes
        yield 2, DOUBLE_UNIT, second.touched & _DOUBLE_UNIT
    else:
        yield ready, MATRIX_RESULT, result & second.touched
        if matrix.unit == "xdl" or arch.minor < 4:
            yield matrix.passes - 1, MATRIX_ADDEND, matrix.addend & ~result & second.writes


def _until_ready(matrix: Matrix, arch: Arch) -> int:
    """For a result that is used as anything but the next matrix instruction's C."""
    if matrix.unit == "double":
        return 6 if matrix.passes == 4 else matrix.passes + 3
    if arch.minor >= 4 and matrix.unit == "single":
        return matrix.passes + 2
    return matrix.passes + (4 if arch.name == "gfx950" and matrix.passes > 2 else 3)


def _until_added(first: Matrix, second: Matrix, is_same: bool, arch: Arch) -> int:
    """For a result that is the next one's C. If it is exactly that, the unit mostly forwards it."""
    is_cdna2 = arch.minor < 4
    if first.unit == "double":
        if is_same:
            return 4 if second.unit == "double" and first.passes == second.passes == 4 else 0
        if second.unit == "xdl" or (is_cdna2 and second.unit == "single"):
            return 0
        return 4 if first.passes == 4 else first.passes + 1
    if is_same:
        return 2 if first.passes == 2 and not is_cdna2 else 0
    if is_cdna2:
        return first.passes + (1 if second.unit == "double" else 0)
    if first.unit == "single":
        return 0 if second.unit == "xdl" else first.passes
    is_slower = arch.name == "gfx950" and (second.unit == "xdl" or first.passes > 2)
    return first.passes + (2 if is_slower else 1)
