"""Finds the code that emulates an instruction."""

import functools

from ktui.vendors.amd.assembly.emulator import addresses, cross_lane
from ktui.vendors.amd.assembly.emulator.scalar import Handler, scalar_handler
from ktui.vendors.amd.assembly.emulator.step import Step, UnsupportedError
from ktui.vendors.amd.assembly.emulator.vector import vector_handler
from ktui.vendors.amd.isa import Instruction, classify
from ktui.vendors.amd.isa.registers import numbers_in

_NEW_SPELLINGS = (
    ("v_dual_", "v_"),
    ("_nc_", "_"),
    ("s_add_co_ci_", "s_addc_"),
    ("s_sub_co_ci_", "s_subb_"),
    ("mad_co_", "mad_"),
    ("_not0_", "n1_"),
    ("_not1_", "n2_"),
)
MALFORMED = (UnsupportedError, ValueError, TypeError, IndexError, KeyError, StopIteration, OverflowError)
"""What operands of the wrong number or kind lead to. The text is the user's, and need not assemble."""


@functools.lru_cache(maxsize=4096)
def handler_for(name: str) -> Handler | None:
    for new, old in _NEW_SPELLINGS:
        name = name.replace(new, old)
    if name in cross_lane.HANDLERS:
        return cross_lane.HANDLERS[name]
    if classify(name) in ("memory", "lds"):
        return addresses.load
    if name.startswith("s_"):
        return scalar_handler(name[2:].replace("_co_", "_"))
    return vector_handler(name[2:]) if name.startswith("v_") else None


def execute(step: Step, instruction: Instruction, writes: int, indexed: bool) -> None:
    """What cannot be emulated leaves its results unknown."""
    try:
        if indexed and instruction.name[0] == "v":
            raise UnsupportedError
        if instruction.second is None:
            _run(step, instruction)
            return
        # Both halves read before either writes.
        before, target = step.state, instruction.operands[0].first
        step.state = before.copy()
        try:
            _run(step, instruction)
            result = step.state.registers.get(target)
        finally:
            step.state = before
        _run(step, instruction.second)
        if result is not None:
            before.registers[target] = result
    except MALFORMED:
        lost = step.not_emulated(instruction)
        for number in numbers_in(writes & step.needed):
            step.state.write(number, lost)


def _run(step: Step, instruction: Instruction) -> None:
    if handler := handler_for(instruction.name):
        handler(step, instruction)
    elif instruction.name.startswith("v_dual_"):
        step.write(instruction.operands[0], *[step.not_emulated(instruction)] * 2)
    else:
        raise UnsupportedError
