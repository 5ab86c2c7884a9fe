"""Finds registers that are used before the wait that makes them safe, on any path."""

from collections.abc import Mapping

from ktui.model.assembly import Problem, Severity
from ktui.model.task import Task
from ktui.vendors.amd.assembly.checks.pipes import Occupancy, is_matrix, occupancy_of
from ktui.vendors.amd.assembly.checks.scoreboard import Pipe, Queue, Snapshot, merge
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.flow import CALLS, Block, flow_forward
from ktui.vendors.amd.isa import wait_limits
from ktui.vendors.amd.isa.registers import VECTOR_BITS, register_names
from ktui.vendors.amd.isa.waits import wait_text

_ALU_COUNTERS = ("va_vdst", "vm_vsrc")
_BETWEEN_WAIT_AND_USE = ("s_wait", "s_delay_alu", "s_set_vgpr_msb", "s_clause", "v_nop")
_READING = " reads"
"""Ends the name of a pipe that tracks what VALU instructions read."""


def find_missing_waits(code: Code, strict: bool, task: Task) -> list[Problem]:
    walker = _Walker(code, strict, task)
    entry: Snapshot = {}
    flow_forward(code.decoded.blocks, entry, walker.run, merge)
    return list(walker.findings.values())


class _Walker:
    def __init__(self, code: Code, strict: bool, task: Task) -> None:
        self.findings: dict[tuple[int, str], Problem] = {}
        self._code = code
        self._strict = strict
        self._task = task
        self._queues: dict[Pipe, Queue] = {}
        self._occupancies: list[Occupancy] = []
        self._limits: dict[int, Mapping[str, int]] = {}
        self._released: dict[int, int] = {}
        """The loaded registers that each wait makes ready."""
        known: dict[str, Occupancy] = {}
        waits: dict[str, Mapping[str, int]] = {}
        for index, instruction in enumerate(code.decoded.instructions):
            name, text = instruction.name, instruction.text
            if (occupancy := known.get(text if "atomic" in name else name)) is None:
                occupancy = known[text if "atomic" in name else name] = occupancy_of(
                    instruction, code.arch, strict
                )
            self._occupancies.append(occupancy)
            if name.startswith("s_wait"):
                self._limits[index] = waits.get(text) or waits.setdefault(
                    text, wait_limits(instruction, code.arch)
                )

    def run(self, block: Block, before: Snapshot) -> Snapshot:
        self._task.check()
        decoded, occupancies, limits = self._code.decoded, self._occupancies, self._limits
        self._queues = {pipe: Queue(pipe, ages) for pipe, ages in before.items()}
        loading, computing, reading = self._busy()
        effects, modes = decoded.effects, decoded.modes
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
                    pipe = alu._replace(name=alu.name + _READING)
                    self._queue(pipe).issue(index, reads & VECTOR_BITS, alu_steps)
                    computing |= reads & VECTOR_BITS
            elif expert and sources:
                self._queue(sources).issue(index, reads & VECTOR_BITS, 1)
                reading |= reads & VECTOR_BITS
            elif writes and not alu and decoded.instructions[index].name.startswith(CALLS):
                self._queues.clear()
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
        if readers and any(counter not in _ALU_COUNTERS for counter in limits):
            self._retire_readers(readers)

    def _retire_readers(self, readers: list[Queue]) -> None:
        """A memory instruction that has finished has read its sources, and so have those before it."""
        running = {
            (pipe, index)
            for pipe, queue in self._queues.items()
            if pipe.counter not in _ALU_COUNTERS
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
        # A wait for the loads may cover the rest.
        for pipe, queue in sorted(self._queues.items(), key=lambda item: item[0].counter in _ALU_COUNTERS):
            if pipe.counter == "va_vdst":
                at_risk = (writes if pipe.name.endswith(_READING) else reads | writes) * bool(
                    occupancy.sources
                )
            elif pipe.counter == "vm_vsrc":
                at_risk = writes
            else:
                at_risk = reads if self._writes_in_order(pipe, occupancy) else reads | writes
            if at_risk & queue.registers and (expert or pipe.counter not in _ALU_COUNTERS):
                age, (producer, registers) = next(queue.touching(at_risk))
                self._report(index, pipe, age, producer, registers & at_risk)
                self._wait({pipe.counter: min(age, pipe.limit - 1)})

    def _writes_in_order(self, pipe: Pipe, occupancy: Occupancy) -> bool:
        return occupancy.memory == ((pipe, 1),) and (pipe.name == "lds" or self._code.arch.major < 12)

    def _report(self, index: int, pipe: Pipe, age: int, producer: int, registers: int) -> None:
        code = self._code
        reads = code.decoded.effects[index].reads & registers
        after_read = pipe.counter == "vm_vsrc" or pipe.name.endswith(_READING)
        order = "war" if after_read else "raw" if reads else "waw"
        names = register_names(reads if order == "raw" else registers)
        source = f"{code.decoded.instructions[producer].name} on line {code.line(producer)}"
        verb = "read" if order == "raw" else "overwritten"
        title = f"{names} is {verb} before {source} has {'read' if after_read else 'written'} it"
        wait = wait_text(pipe.counter, min(age, pipe.limit - 1), code.arch)
        action = f"Put {wait} before it."
        is_load = pipe.counter not in _ALU_COUNTERS
        severity: Severity = "warning" if is_load and order == "waw" else "critical"
        if any("prefetch" in code.decoded.instructions[place].name for place in (index, producer)):
            severity = "info"
            action += " At worst, the wrong address is prefetched."
        elif pipe.counter == "vm_vsrc" and not self._strict and self._waits_for_a_load(index, age):
            severity = "info"
            action += " LLVM 22 leaves it out after a wait for a load, even one on another counter."
        elif age >= pipe.limit:
            severity = "warning"
            action += f" After {pipe.limit} later operations it has probably finished, but LLVM still waits."
        elif pipe.counter == "va_vdst" and self._fenced_by_matrix(producer, index):
            severity = "warning"
            action += " LLVM 22 needs that; later versions count on a WMMA finishing after earlier work."
        self.findings[index, pipe.counter] = Problem(
            id="missing-waitcnt" if is_load else f"wait-alu-{order}",
            severity=severity,
            title=title,
            action=action,
            line=code.line(index),
            instruction=code.statements[index].instruction.text,
            producer_line=code.line(producer),
            producer=code.statements[producer].instruction.text,
            register=names,
            wait=wait,
            kernel=code.name,
        )

    def _waits_for_a_load(self, consumer: int, age: int) -> bool:
        """Whether a wait just before it, for at most `age` operations, readies one of its own registers."""
        reads, writes, _ = self._code.decoded.effects[consumer]
        for index in range(consumer - 1, -1, -1):
            if not self._code.decoded.instructions[index].name.startswith(_BETWEEN_WAIT_AND_USE):
                break
            if self._released.get(index, 0) & (reads | writes) and min(self._limits[index].values()) <= age:
                return True
        return False

    def _fenced_by_matrix(self, producer: int, consumer: int) -> bool:
        """Whether a wait between them is enough if wide WMMAs finish after all earlier VALU work."""
        later, pipe = 0, self._occupancies[producer].alu
        for index in range(producer + 1, consumer):
            instruction = self._code.decoded.instructions[index]
            wide = is_matrix(instruction.name) and any(o.size >= 8 for o in instruction.operands[:1])
            later += wide or (self._occupancies[index].alu == pipe and pipe is not None)
            if self._limits.get(index, {}).get("va_vdst", later + 1) <= later:
                return True
        return False
