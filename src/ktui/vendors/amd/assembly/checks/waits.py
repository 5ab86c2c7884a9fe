"""Finds registers that are used before the wait that makes them safe, on any path."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ktui.model.assembly import Problem
from ktui.model.task import Task
from ktui.vendors.amd.assembly.checks.hazards import Hazard, Judge
from ktui.vendors.amd.assembly.checks.paths import feasible_blocks
from ktui.vendors.amd.assembly.checks.pipes import ALU_COUNTERS, READING, Occupancy, occupancy_of
from ktui.vendors.amd.assembly.checks.scoreboard import Pipe, Queue, Snapshot, merge
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.flow import Block, flow_forward
from ktui.vendors.amd.assembly.modes import indexed_operands
from ktui.vendors.amd.isa import wait_limits
from ktui.vendors.amd.isa.classes import CALLS
from ktui.vendors.amd.isa.registers import FILES, VECTOR_BITS, register_bits

_ARCHITECTED_VGPRS, _SGPRS = register_bits(*FILES["v"]), register_bits(*FILES["s"])
_RULED_OUT = "This is so only on a path whose branch conditions contradict each other."


def find_missing_waits(code: Code, strict: bool, task: Task) -> tuple[list[Problem], set[int]]:
    """With the instructions whose indexed registers could be among those that are still in use."""
    walker = _Walker(code, strict, task).walk(code.decoded.blocks)
    problems = walker.problems()
    if problems and not strict and (feasible := feasible_blocks(code.decoded)):
        walker = _Walker(code, strict, task).walk(feasible)
        remarks = {
            key: replace(problem, severity="info", action=_RULED_OUT) for key, problem in problems.items()
        }
        problems = remarks | walker.problems()
    return list(problems.values()), walker.risky_indexing


class _Walker:
    def __init__(self, code: Code, strict: bool, task: Task) -> None:
        self.risky_indexing: set[int] = set()
        self._hazards: dict[tuple[int, str], Hazard] = {}
        self._code = code
        self._strict = strict
        self._task = task
        self._queues: dict[Pipe, Queue] = {}
        self._released: dict[int, int] = {}
        """The loaded registers that each wait makes ready."""
        decoded, arch = code.decoded, code.arch
        self._occupancies = decoded.each(lambda found, _: occupancy_of(found, arch, strict))
        waits = decoded.each(
            lambda found, _: wait_limits(found, arch) if found.name.startswith("s_wait") else None
        )
        self._limits = {index: limits for index, limits in enumerate(waits) if limits is not None}
        self._indexing = set(decoded.where(lambda found: "movrel" in found.name))
        indexed = (index for index, modes in enumerate(decoded.modes) if modes.indexed)
        self._indexing.update(index for index in indexed if decoded.instructions[index].name.startswith("v_"))

    def walk(self, blocks: Sequence[Block]) -> "_Walker":
        entry: Snapshot = {}
        flow_forward(blocks, entry, self._run, merge)
        return self

    def problems(self) -> dict[tuple[int, str], Problem]:
        """By the consumer and the counter."""
        judge = Judge(self._code, self._strict, self._occupancies, self._limits, self._released)
        return {key: judge.problem(hazard) for key, hazard in self._hazards.items()}

    def _run(self, block: Block, before: Snapshot) -> Snapshot:
        self._task.check()
        decoded, occupancies, limits = self._code.decoded, self._occupancies, self._limits
        self._queues = {pipe: Queue(pipe, ages) for pipe, ages in before.items()}
        loading, computing, reading = self._busy()
        effects, modes, indexing = decoded.effects, decoded.modes, self._indexing
        for index in range(block.start, block.end):
            reads, writes, _ = effects[index]
            memory, alu, alu_steps, sources = occupancies[index]
            expert = modes[index].dependency != 0
            if index in limits:
                self._wait(limits[index])
                self._released[index] = loading
                loading, computing, reading = self._busy()
                self._released[index] &= ~loading
                continue
            used = reads | writes
            if index in indexing:
                self._note_indexing(index, loading, expert)
            if used & loading or (expert and (writes & reading or (sources and used & computing))):
                self._inspect(index, expert)
                loading, computing, reading = self._busy()
            for pipe, steps in memory:
                self._queue(pipe).issue(index, writes, steps)
                loading |= writes
            if expert and alu:
                writes &= VECTOR_BITS
                self._queue(alu).issue(index, writes, alu_steps)
                computing |= writes
                if self._strict:
                    pipe = alu._replace(name=alu.name + READING)
                    self._queue(pipe).issue(index, reads & VECTOR_BITS, alu_steps)
                    computing |= reads & VECTOR_BITS
            elif expert and sources:
                self._queue(sources).issue(index, reads & VECTOR_BITS, 1)
                reading |= reads & VECTOR_BITS
        if block.lost and decoded.instructions[block.end - 1].name.startswith(CALLS):
            # A compiled function waits for everything.
            return {}
        return {pipe: queue.ages() for pipe, queue in self._queues.items() if queue.entries}

    def _queue(self, pipe: Pipe) -> Queue:
        if (queue := self._queues.get(pipe)) is None:
            queue = self._queues[pipe] = Queue(pipe, {})
        return queue

    def _busy(self) -> tuple[int, int, int]:
        """The registers of unfinished loads, of unfinished VALU work, and that memory has yet to read."""
        busy = {"": 0, "va_vdst": 0, "vm_vsrc": 0}
        for pipe, queue in self._queues.items():
            busy[pipe.counter if pipe.counter in busy else ""] |= queue.registers
        return busy[""], busy["va_vdst"], busy["vm_vsrc"]

    def _wait(self, limits: Mapping[str, int]) -> None:
        readers = []
        for pipe, queue in self._queues.items():
            if pipe.counter in limits:
                queue.wait(limits[pipe.counter])
            elif pipe.counter == "vm_vsrc" and queue.entries:
                readers.append(queue)
        if readers and any(counter not in ALU_COUNTERS for counter in limits):
            self._retire_readers(readers)

    def _retire_readers(self, readers: list[Queue]) -> None:
        """A memory instruction that has finished has read its sources, and so have those before it."""
        running = {
            (pipe, index)
            for pipe, queue in self._queues.items()
            if pipe.counter not in ALU_COUNTERS
            for _, (index, _) in queue.entries
        }
        for queue in readers:
            finished_at: dict[int, bool] = {}
            for issued, (index, _) in queue.entries:
                memory = self._occupancies[index].memory
                finished = bool(memory) and not any((pipe, index) in running for pipe, _ in memory)
                finished_at[issued] = finished and finished_at.get(issued, True)
            if proven := [issued for issued, finished in finished_at.items() if finished]:
                queue.wait(queue.now - max(proven))

    def _inspect(self, index: int, expert: bool) -> None:
        """Reports each hazard, and goes on as if its wait were there."""
        reads, writes, _ = self._code.decoded.effects[index]
        occupancy = self._occupancies[index]
        if not self._strict:
            self._retire_beyond_capacity(occupancy)
        # A wait for the loads may cover the rest.
        for pipe, queue in sorted(self._queues.items(), key=lambda item: item[0].counter in ALU_COUNTERS):
            if pipe.counter == "va_vdst":
                at_risk = (writes if pipe.name.endswith(READING) else reads | writes) * bool(
                    occupancy.sources
                )
            elif pipe.counter == "vm_vsrc":
                at_risk = writes
            else:
                at_risk = reads if self._writes_in_order(pipe, occupancy) else reads | writes
            if at_risk & queue.registers and (expert or pipe.counter not in ALU_COUNTERS):
                age, (producer, registers) = next(queue.touching(at_risk))
                self._hazards[index, pipe.counter] = Hazard(index, producer, pipe, age, registers & at_risk)
                self._wait({pipe.counter: min(age, pipe.limit - 1)})

    def _retire_beyond_capacity(self, issuing: Occupancy) -> None:
        """The hardware holds back an instruction that would overflow its counter, which works as a wait."""
        own = {pipe.counter for pipe, _ in issuing.memory}
        pipes = (pipe for pipe in self._queues if pipe.counter not in ALU_COUNTERS)
        self._wait({pipe.counter: pipe.limit - (pipe.counter in own) for pipe in pipes})

    def _writes_in_order(self, pipe: Pipe, occupancy: Occupancy) -> bool:
        return occupancy.memory == ((pipe, 1),) and (pipe.name == "lds" or self._code.arch.major < 12)

    def _note_indexing(self, index: int, in_use: int, expert: bool) -> None:
        """An index only adds to a register's number. In mode 2 its result may matter to later work too."""
        instruction = self._code.decoded.instructions[index]
        registers = _ARCHITECTED_VGPRS if instruction.name.startswith("v_") else _SGPRS
        for operand in indexed_operands(instruction, self._code.decoded.modes[index]):
            reach = registers >> operand.first << operand.first if operand.bits & registers else 0
            if reach & (in_use | _ARCHITECTED_VGPRS * expert):
                self.risky_indexing.add(index)
