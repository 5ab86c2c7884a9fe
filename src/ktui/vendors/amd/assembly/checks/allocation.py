"""Finds registers beyond those that a kernel's descriptor allocates, and LDS that its target lacks."""

import itertools
from collections.abc import Iterator

from ktui.model.assembly import Problem, Severity
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.isa.registers import AGPR, FILES, VGPR, register_bits, register_names
from ktui.vendors.amd.occupancy import lds_capacity
from ktui.vendors.amd.processors import find_processor

_DIRECTIVES = {"v": ".amdhsa_next_free_vgpr", "a": ".amdhsa_next_free_vgpr", "s": ".amdhsa_next_free_sgpr"}


def find_excess_lds(code: Code, dynamic_bytes: int | None) -> Iterator[Problem]:
    launch, processor = code.launch, find_processor(code.arch.name)
    wanted = (launch.lds_bytes or 0) + (launch.added_lds(dynamic_bytes) or 0)
    if processor and wanted > (capacity := lds_capacity(processor)):
        title = f"{code.name} asks for {wanted:,} bytes of LDS, but {code.arch.name} has {capacity:,}"
        action = "It cannot be launched. Allocate less."
        yield Problem("lds-overrun", "critical", title, action, code.line(0), kernel=code.name)


def find_register_overruns(code: Code) -> Iterator[Problem]:
    """One finding for each kind of register, at its first use."""
    decoded, allocated = code.decoded, code.launch.allocated
    reached = list(itertools.chain(*(range(b.start, b.end) for b in decoded.blocks if b.rank >= 0)))
    used = 0
    for number in set(map(decoded.numbers.__getitem__, reached)):
        _, (reads, writes, _) = decoded.distinct[number]
        used |= reads | writes

    def problem(registers: int, severity: Severity, title: str, action: str) -> Problem:
        index = min(n for n in reached if (decoded.effects[n].reads | decoded.effects[n].writes) & registers)
        names = register_names(registers)
        found = Problem("register-overrun", severity, f"{names}: {title}", action, 0, register=names)
        return code.problem_at(index, found)

    # Where both kinds share one file, the AGPRs are its end.
    offset = allocated["v"] - allocated["a"] if "a" in allocated else 0
    for prefix, count in allocated.items():
        first, size = FILES[prefix]
        if beyond := used & register_bits(first + count, max(0, size - count)):
            needed = beyond.bit_length() - first + (offset if prefix == "a" else 0)
            title = f"the descriptor allocates only {count} {prefix.upper()}GPRs"
            yield problem(beyond, "critical", title, f"Raise {_DIRECTIVES[prefix]} to {needed}.")
    if offset > 0 and (both := used & (used >> AGPR << VGPR + offset) & register_bits(VGPR, allocated["v"])):
        title = f"{register_names(both >> VGPR + offset << AGPR)} is the same storage"
        yield problem(
            both, "warning", title, f"Raise .amdhsa_accum_offset from {offset}, unless that is meant."
        )
