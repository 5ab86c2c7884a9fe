"""The AMDGPU instruction set: parsing, classes of instruction, and wait counters."""

from ktui.vendors.amd.isa.arch import Arch, find_arch
from ktui.vendors.amd.isa.classes import InstructionClass, classify
from ktui.vendors.amd.isa.instruction import Instruction, Operand, parse_instruction
from ktui.vendors.amd.isa.waits import WaitTracker, counters_of, wait_limits, waited_for

__all__ = [
    "Arch",
    "Instruction",
    "InstructionClass",
    "Operand",
    "WaitTracker",
    "classify",
    "counters_of",
    "find_arch",
    "parse_instruction",
    "wait_limits",
    "waited_for",
]
