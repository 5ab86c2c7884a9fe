"""Picks out the instructions that addresses and branches depend on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ktui.vendors.amd.assembly.accesses import Shape
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.emulator.addresses import address_reads
from ktui.vendors.amd.assembly.emulator.semantics import handler_for
from ktui.vendors.amd.assembly.flow import Block, Worklist, flow_forward, predecessors_of
from ktui.vendors.amd.isa import Instruction
from ktui.vendors.amd.isa.classes import CALLS
from ktui.vendors.amd.isa.registers import EXEC, VECTOR_BITS, register_bits

_EXEC_BITS = register_bits(EXEC, 2)
_KEEPS_OTHER_LANES = "v_writelane"


@dataclass(frozen=True)
class Slice:
    steps: Mapping[Block, list[tuple[int, int]]]
    """For each block that leads to a target: what to run, each with the registers needed after it."""
    needed: Mapping[Block, int]
    """At the start of each of those blocks."""


def slice_for_accesses(code: Code, shapes: Mapping[int, Sequence[Shape]]) -> Slice:
    """`shapes` has the accesses of interest, by index."""
    decoded = code.decoded
    instructions, effects = decoded.instructions, decoded.effects
    # Unrolled code repeats its instructions, which are then one object.
    distinct = {decoded.numbers[i]: i for i in shapes}
    reads_of = {
        key: address_reads(instructions[i], shapes[i][0], effects[i].reads) for key, i in distinct.items()
    }
    targets = {i: reads_of[decoded.numbers[i]] for i in shapes}
    predecessors = predecessors_of([block for block in decoded.blocks if block.rank >= 0])
    masked = _maybe_masked(code)
    steps: dict[Block, list[tuple[int, int]]] = {}
    needed_at: dict[Block, int] = {}
    holding = (b for b in predecessors if not targets.keys().isdisjoint(range(b.start, b.end)))
    waiting = Worklist(holding, backwards=True)
    for block in waiting:
        needed, chosen = _EXEC_BITS, []
        for successor in block.successors:
            needed |= needed_at.get(successor, 0)
        if block.taken and block.next:
            needed |= effects[block.end - 1].reads
        call = block.end - 1 if instructions[block.end - 1].name.startswith(CALLS) else None
        for index in range(block.end - 1, block.start - 1, -1):
            reads, writes, _ = effects[index]
            if writes & needed or (index == call and writes):
                chosen.append((index, needed))
                instruction = instructions[index]
                # Under a partial exec mask, the other lanes of a VGPR live on.
                if masked[index] or instruction.name.startswith(_KEEPS_OTHER_LANES):
                    writes &= ~VECTOR_BITS
                needed = needed & ~writes | _EXEC_BITS | (reads if _follows_sources(instruction) else 0)
            elif index in targets:
                chosen.append((index, 0))
            if index in targets:
                needed |= targets[index]
        steps[block] = chosen[::-1]
        if needed_at.get(block) != needed:
            needed_at[block] = needed
            for earlier in predecessors[block]:
                waiting.add(earlier)
    return Slice(steps, needed_at)


def _follows_sources(instruction: Instruction) -> bool:
    return handler_for(instruction.name) is not None or instruction.second is not None


def _maybe_masked(code: Code) -> list[bool]:
    """For each instruction, whether some lanes may be off."""
    decoded = code.decoded
    masked = [False] * len(decoded.instructions)
    whole = register_bits(EXEC, code.launch.wave_size // 32)

    def run(block: Block, state: bool) -> bool:
        for index in range(block.start, block.end):
            masked[index] = state
            if (writes := decoded.effects[index].writes) & whole:
                instruction = decoded.instructions[index]
                restores = instruction.name.startswith("s_mov_b") and instruction.operands[-1].value == -1
                state = not (restores and writes & whole == whole)
        return state

    if any(effects.writes & whole for _, effects in decoded.distinct):
        flow_forward(decoded.blocks, False, run, bool.__or__)
    return masked
