"""Which pipes an instruction occupies, and for how many counts."""

import functools
import re
from typing import NamedTuple

from ktui.vendors.amd.assembly.checks.scoreboard import Pipe
from ktui.vendors.amd.isa import Arch, Instruction, classify, counters_of, parse_instruction
from ktui.vendors.amd.isa.waits import counter_limit, finishes_in_order

ALU_COUNTERS = ("va_vdst", "vm_vsrc")
READING = " reads"
"""Ends the name of a pipe that tracks what VALU instructions read."""

_TRANSCENDENTAL = re.compile(r"v_(?:s_)?(?:exp|log|rcp|rsq|sqrt|sin|cos|tanh)_")
_FULL_PRECISION_MATRIX = re.compile(r"v_wmma_f(?:32|64)_16x16x4_")
_CORE_F64 = re.compile(r"v_(?:dual_)?(?:add|mul|fmac|fmaak|fmamk|cvt|cmpx?)_")
"""LLVM 22 counts these with the 32-bit instructions."""


class Occupancy(NamedTuple):
    memory: tuple[tuple[Pipe, int], ...] = ()
    """The memory counters, each with how much it adds to the proof that earlier operations have finished."""
    alu: Pipe | None = None
    """Under `va_vdst`."""
    alu_steps: int = 1
    sources: Pipe | None = None
    """Under `vm_vsrc`."""


def is_matrix(name: str) -> bool:
    """Whether it runs in the matrix unit, beside other VALU work."""
    return name.startswith(("v_wmma", "v_swmmac")) and not _FULL_PRECISION_MATRIX.match(name)


def is_transcendental(name: str) -> bool:
    return bool(_TRANSCENDENTAL.match(name))


def occupancy_of(instruction: Instruction, arch: Arch, strict: bool) -> Occupancy:
    name = instruction.name
    if name.startswith("v_"):
        return _alu_occupancy(name, strict)
    # Only its modifiers tell whether an atomic returns.
    return _memory_occupancy(instruction.text if "atomic" in name else name, arch)


@functools.lru_cache(maxsize=4096)
def _memory_occupancy(text: str, arch: Arch) -> Occupancy:
    instruction = parse_instruction(text)
    name, counters = instruction.name, counters_of(instruction, arch)
    if not counters and "prefetch" not in name:
        return Occupancy()
    if name.startswith("flat_") and arch.major < 9:
        # These targets reach global memory in no other way, and compilers wait on vmcnt alone for it.
        return Occupancy(((Pipe("vmcnt", "memory", counter_limit("vmcnt", arch)), 1),))
    # On gfx9, a flat access may report its end on either counter first.
    in_order = finishes_in_order(instruction) and not (name.startswith("flat_") and arch.major < 10)
    kind = "lds" if classify(name) == "lds" else "memory"
    memory = tuple(
        (Pipe(counter, _pipe_name(counter, in_order), counter_limit(counter, arch)), int(in_order))
        for counter in counters
    )
    if name.startswith(("s_", "tensor_")):
        return Occupancy(memory)
    reader = "flat" if name.startswith(("flat_", "global_", "scratch_", "cluster_")) else kind
    return Occupancy(memory, sources=Pipe("vm_vsrc", reader, 7))


def _pipe_name(counter: str, in_order: bool) -> str:
    if not in_order:
        return "unordered"
    return "lds" if counter in ("lgkmcnt", "dscnt") else "memory"


@functools.lru_cache(maxsize=4096)
def _alu_occupancy(name: str, strict: bool) -> Occupancy:
    if name == "v_nop":
        return Occupancy()
    if is_matrix(name):
        pipe = "matrix"
    elif is_transcendental(name):
        pipe = "transcendental"
    else:
        pipe = "double" if "f64" in name and (strict or not _CORE_F64.match(name)) else "core"
    # The hardware runs a scaled WMMA as two instructions.
    return Occupancy(alu=Pipe("va_vdst", pipe, 15), alu_steps=2 if name.startswith("v_wmma_scale") else 1)
