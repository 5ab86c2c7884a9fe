"""Which VGPRs, AGPRs and SGPRs are live at each instruction."""

import functools
import itertools
import math

from ktui.model.occupancy import Residency
from ktui.model.pressure import Pressure, RegisterFile
from ktui.model.task import Task
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.flow import Block, flow_forward, predecessors_of
from ktui.vendors.amd.assembly.needed import needed_registers
from ktui.vendors.amd.isa import Instruction
from ktui.vendors.amd.isa.registers import FILES, VECTOR_BITS, VGPR, register_bits
from ktui.vendors.amd.occupancy import residency
from ktui.vendors.amd.processors import find_processor

_ASSUMED_THREADS = 256
_SYSTEM_SGPRS = 2
"""What a wave may be handed after the workgroup's ids."""


def find_pressure(code: Code, task: Task) -> Pressure:
    """An instruction's result may take the place of a source that it uses for the last time."""
    decoded, launch = code.decoded, code.launch
    blocks = [block for block in decoded.blocks if block.rank >= 0]
    predecessors = predecessors_of(blocks)
    defined = _defined_before(code, blocks)
    live: list[int | None] = [None] * len(decoded.effects)
    for block, needed in needed_registers(code, predecessors, task):
        having = defined[block]
        for index, (before, after) in enumerate(itertools.pairwise(needed), block.start):
            writes = decoded.effects[index].writes
            occupied = _fuller(before & having, after & having | writes)
            having |= writes
            # A function has a copy of its blocks for each call.
            live[index] = _fuller(live[index] or 0, occupied)
    arrivals: dict[int, list[int]] = {}
    for block in blocks:
        arrivals.setdefault(block.start, []).extend(earlier.end - 1 for earlier in predecessors[block])
    files = [RegisterFile("VGPRs", "v", *FILES["v"], True), RegisterFile("SGPRs", "s", *FILES["s"], False)]
    if any(RegisterFile("", "a", *FILES["a"], True).within(registers or 0) for registers in live):
        files.insert(1, RegisterFile("AGPRs", "a", *FILES["a"], True))
    is_dynamic = launch.has_dynamic_lds or (launch.lds_bytes == 0 and bool(code.lds_shapes))
    return Pressure(
        kernel=code.name,
        files=tuple(files),
        places=[statement.line for statement in code.statements],
        texts=[statement.instruction.text for statement in code.statements],
        live=live,
        writes=[effects.writes for effects in decoded.effects],
        arrivals=arrivals,
        spills=_spills(code),
        allocated=launch.vgprs,
        occupancy=functools.partial(_fit, code),
        threads=math.prod(launch.workgroup_size) if launch.states_size else _ASSUMED_THREADS,
        shared_bytes=launch.lds_bytes or 0,
        dynamic_bytes=launch.dynamic_bytes if is_dynamic else launch.dynamic_bytes or 0,
        caveats=_caveats(code, blocks),
    )


def _fuller(one: int, other: int) -> int:
    """For vector and scalar registers apart, the set that has more. `other` wins a tie."""
    return sum(max(other & mask, one & mask, key=int.bit_count) for mask in (VECTOR_BITS, ~VECTOR_BITS))


def _defined_before(code: Code, blocks: list[Block]) -> dict[Block, int]:
    """A register that is filled lane by lane reads itself, but holds nothing before its first write."""

    def run(block: Block, defined: int) -> int:
        for effects in code.decoded.effects[block.start : block.end]:
            defined |= effects.writes
        return defined

    launch = code.launch
    scalars = max(launch.registers.values()) + len(launch.preloaded) + _SYSTEM_SGPRS
    handed = register_bits(VGPR, 1 if code.arch.packs_thread_ids else 3) | register_bits(
        0, min(scalars, VGPR)
    )
    return flow_forward(
        blocks, handed if launch.is_kernel and not launch.is_fragment else -1, run, int.__or__
    )


def _spills(code: Code) -> list[int]:
    """Before gfx942, scratch memory is a buffer, to whose address a kernel first adds its wave's offset."""
    launch, instructions = code.launch, code.decoded.instructions
    offset = launch.registers.get("private_segment_offset")
    additions = (found.operands for found in instructions if found.name == "s_add_u32" and found.operands)
    resource = next((o[0].first for o in additions if o[-1].kind == "register" and o[-1].first == offset), 0)
    uses_buffer = not launch.is_kernel or (launch.has_scratch and offset is not None)

    def spills(found: Instruction) -> bool:
        if found.name.startswith("buffer_"):
            return uses_buffer and any(o.size == 4 and o.first == resource for o in found.operands)
        return found.name.startswith("scratch_") or (found.name == "v_writelane_b32" and launch.spills_sgprs)

    return [index for index, found in enumerate(instructions) if spills(found)]


def _fit(code: Code, threads: int, registers: int, lds_bytes: int) -> Residency | None:
    processor = find_processor(code.arch.name)
    if processor is None:
        return None
    return residency(processor, threads, registers, lds_bytes, wave_size=code.launch.wave_size)


def _caveats(code: Code, blocks: list[Block]) -> tuple[str, ...]:
    decoded, caveats = code.decoded, []
    lost = (block.end - 1 for block in blocks if block.lost)
    if code.launch.is_kernel and (index := next(lost, None)) is not None:
        caveats.append(f"What {decoded.instructions[index].text} leads to is not counted.")
    if any(modes.indexed for modes in decoded.modes) or any("movrel" in i.name for i in decoded.instructions):
        caveats.append("Registers that are reached only by an index are not counted.")
    return tuple(caveats)
