"""Words a missing wait, and judges how grave it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ktui.model.assembly import Problem, Severity
from ktui.vendors.amd.assembly.checks.pipes import ALU_COUNTERS, READING, Occupancy, is_matrix
from ktui.vendors.amd.assembly.checks.scoreboard import Pipe
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.flow import instructions_between
from ktui.vendors.amd.isa.registers import register_names
from ktui.vendors.amd.isa.waits import wait_text

FAR = 32
"""Instructions between a producer and its consumer, from which on the distance is worth telling."""

_BETWEEN_WAIT_AND_USE = ("s_wait", "s_delay_alu", "s_set_vgpr_msb", "s_clause", "v_nop")


class Hazard(NamedTuple):
    consumer: int
    producer: int
    pipe: Pipe
    age: int
    """The fewest operations that the pipe has taken since the producer."""
    registers: int


def distance_remark(code: Code, producer: int, consumer: int) -> str:
    between = instructions_between(code.decoded.blocks, producer, consumer)
    if between < FAR:
        return ""
    return f"At least {between:,} instructions run in between, so it may work by timing alone."


@dataclass(frozen=True)
class Judge:
    code: Code
    strict: bool
    occupancies: Sequence[Occupancy]
    limits: Mapping[int, Mapping[str, int]]
    """Of each wait, by its index."""
    released: Mapping[int, int]
    """The loaded registers that each wait makes ready."""

    def problem(self, hazard: Hazard) -> Problem:
        code, (consumer, producer, pipe, age, registers) = self.code, hazard
        reads = code.decoded.effects[consumer].reads & registers
        after_read = pipe.counter == "vm_vsrc" or pipe.name.endswith(READING)
        order = "war" if after_read else "raw" if reads else "waw"
        names = register_names(reads if order == "raw" else registers)
        source = f"{code.decoded.instructions[producer].name} on {code.place(producer)}"
        verb = "read" if order == "raw" else "overwritten"
        wait = wait_text(pipe.counter, min(age, pipe.limit - 1), code.arch)
        is_load = pipe.counter not in ALU_COUNTERS
        severity, remark = self._leniency(hazard) or (
            "warning" if is_load and order == "waw" else "critical",
            distance_remark(code, producer, consumer),
        )
        return Problem(
            id="missing-waitcnt" if is_load else f"wait-alu-{order}",
            severity=severity,
            title=f"{names} is {verb} before {source} has {'read' if after_read else 'written'} it",
            action=f"Put {wait} before it. {remark}".strip(),
            line=code.line(consumer),
            instruction=code.statements[consumer].instruction.text,
            producer_line=code.line(producer),
            producer=code.statements[producer].instruction.text,
            register=names,
            wait=wait,
            kernel=code.name,
            written_at=code.written_at(consumer),
        )

    def _leniency(self, hazard: Hazard) -> tuple[Severity, str] | None:
        consumer, producer, pipe, age, _ = hazard
        if any("prefetch" in self.code.decoded.instructions[index].name for index in (consumer, producer)):
            return "info", "At worst, the wrong address is prefetched."
        if pipe.counter == "vm_vsrc" and not self.strict and self._waits_for_a_load(consumer, age):
            return "info", "LLVM 22 leaves it out after a wait for a load, even one on another counter."
        if pipe.counter in ("lgkmcnt", "dscnt") and self.code.decoded.instructions[producer].name.startswith(
            "flat_"
        ):
            if self.code.launch.allocated and producer not in self.code.lds_shapes:
                return "info", "That matters only for an address in the LDS, and this kernel forms none."
            return (
                "warning",
                "That matters only if its address can be in the LDS; global_load says that it is not.",
            )
        if age >= pipe.limit:
            return (
                "warning",
                f"After {pipe.limit} later operations it has probably finished, but LLVM still waits.",
            )
        if pipe.counter == "va_vdst" and self._fenced_by_matrix(producer, consumer):
            return (
                "warning",
                "LLVM 22 needs that; later versions count on a WMMA finishing after earlier work.",
            )
        return None

    def _waits_for_a_load(self, consumer: int, age: int) -> bool:
        """Whether a wait just before it, for at most `age` operations, readies one of its own registers."""
        reads, writes, _ = self.code.decoded.effects[consumer]
        for index in range(consumer - 1, -1, -1):
            if not self.code.decoded.instructions[index].name.startswith(_BETWEEN_WAIT_AND_USE):
                break
            if self.released.get(index, 0) & (reads | writes) and min(self.limits[index].values()) <= age:
                return True
        return False

    def _fenced_by_matrix(self, producer: int, consumer: int) -> bool:
        """Whether a wait between them is enough if wide WMMAs finish after all earlier VALU work."""
        later, pipe = 0, self.occupancies[producer].alu
        for index in range(producer + 1, consumer):
            instruction = self.code.decoded.instructions[index]
            wide = is_matrix(instruction.name) and any(o.size >= 8 for o in instruction.operands[:1])
            later += wide or (self.occupancies[index].alu == pipe and pipe is not None)
            if self.limits.get(index, {}).get("va_vdst", later + 1) <= later:
                return True
        return False
