"""Finds registers beyond those that a kernel's descriptor allocates."""

from collections.abc import Iterator

from ktui.model.assembly import Problem, Severity
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.isa.registers import AGPR, FILES, VGPR, register_bits, register_names

_DIRECTIVES = {"v": ".amdhsa_next_free_vgpr", "a": ".amdhsa_next_free_vgpr", "s": ".amdhsa_next_free_sgpr"}


def find_register_overruns(code: Code) -> Iterator[Problem]:
    """One finding for each kind of register, at its first use."""
    decoded, allocated = code.decoded, code.launch.allocated
    reached = [
        index for block in decoded.blocks if block.rank >= 0 for index in range(block.start, block.end)
    ]
    used = 0
    for reads, writes, _ in {decoded.effects[index] for index in reached}:
        used |= reads | writes

    def problem(registers: int, severity: Severity, title: str, action: str) -> Problem:
        index = min(n for n in reached if (decoded.effects[n].reads | decoded.effects[n].writes) & registers)
        return Problem(
            id="register-overrun",
            severity=severity,
            title=f"{register_names(registers)}: {title}",
            action=action,
            line=code.line(index),
            instruction=code.statements[index].instruction.text,
            register=register_names(registers),
            kernel=code.name,
            written_at=code.written_at(index),
        )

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
