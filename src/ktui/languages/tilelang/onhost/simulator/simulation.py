"""Runs a kernel for its values, and searches it for faults.

The input IR gives the values, and the faults that need no barriers to judge. The lowered IR gives races
between warps and deadlocks; it also gives the values where those depend on layouts or on waits.
"""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ktui.languages.tilelang.onhost.simulator import grids, ir
from ktui.languages.tilelang.onhost.simulator.access import FragmentFaultError, differ
from ktui.languages.tilelang.onhost.simulator.arguments import Arguments, Journal, WrittenBytes
from ktui.languages.tilelang.onhost.simulator.barriers import DivergedError
from ktui.languages.tilelang.onhost.simulator.flow import Flow
from ktui.languages.tilelang.onhost.simulator.grids import BlockChoice, DeadlockError, Run
from ktui.languages.tilelang.onhost.simulator.ir import UnmodelledError
from ktui.languages.tilelang.onhost.simulator.memory import Storage, zeros
from ktui.languages.tilelang.onhost.simulator.numbers import Value, bits_of, element_type
from ktui.languages.tilelang.onhost.simulator.races import BlockRaces
from ktui.languages.tilelang.onhost.simulator.skeleton import skeleton_of
from ktui.languages.tilelang.onhost.simulator.source_lines import restore_lines
from ktui.languages.tilelang.onhost.simulator.state import Launch, Machine, Watcher
from ktui.languages.tilelang.onhost.simulator.statements import OutOfStepsError
from ktui.model.kernel import NOT_AT_ALL, Fault, FaultSearch, Parameter

SEARCH_STEPS = 20_000
LOWERED_STEPS = 600_000
"""The statements after which a search stops, and after which a run of the lowered IR is given up."""
_GARBAGE = (0x77, 0xF7)
"""As floats or as integers, these bytes make one very large number and one that is negative."""


@contextlib.contextmanager
def refusing_surprises() -> Iterator[None]:
    """IR of a form that the simulator does not expect must never make a right kernel fail."""
    try:
        yield
    except (
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        MemoryError,
        TypeError,
        ValueError,
    ) as error:
        raise UnmodelledError(f"something in this kernel ({type(error).__name__}: {error})") from error


class Stage:
    """A program at one point of its compilation, known to have only operations that are modelled."""

    def __init__(self, program: ir.Program) -> None:
        self.program = program
        self.operations = grids.operations_for(program)
        self.flow = Flow(program)
        self.rank = grids.rank_of(program.body)
        self.teams: dict[ir.Grid, Value] = {}

    @functools.cached_property
    def has_phases(self) -> bool:
        """Whether a block may rely on what other blocks wrote."""
        launches = sum(isinstance(stmt, ir.Grid) for stmt in ir.statements(self.program.body))
        return launches > 1 or "sync_grid" in self.flow.names or self.flow.orders_blocks


@dataclass
class _Findings:
    faults: list[Fault] = field(default_factory=list)
    suspected: list[Fault] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)

    def merged(self) -> FaultSearch:
        """Both stages may find one fault. The input IR's account comes later, and has the better lines."""
        faults = list({(fault.id, fault.buffer): fault for fault in self.faults}.values())
        overflowed = {fault.buffer for fault in faults if fault.id == "index-overflow"}
        faults = [one for one in faults if one.id != "out-of-bounds" or one.buffer not in overflowed]
        suspected = [one for one in self.suspected if all(one.buffer != fault.buffer for fault in faults)]
        return FaultSearch(tuple(faults), tuple(suspected), tuple(self.gaps))


class Simulation:
    """`written` and `lowered` return the program before any pass, and once its barriers are in."""

    def __init__(
        self,
        written: Callable[[], ir.Program],
        lowered: Callable[[], ir.Program] | None,
        machine: Machine,
        parameters: Sequence[Parameter],
    ) -> None:
        self.written = functools.cache(written)
        self._lowered = lowered
        self._programs: dict[str, Callable[[], ir.Program]] = {
            "written": self.written,
            "lowered": lambda: self._whole_lowered.program,
            "skeleton": lambda: skeleton_of(self._whole_lowered),
        }
        self._searched: set[Any] = set()
        self._stages: dict[str, Stage | UnmodelledError] = {}
        self.machine = machine
        self._parameters = parameters

    def stage(self, name: str) -> Stage:
        """A refusal is kept too, since it may have taken a whole lowering to get."""
        if name not in self._stages:
            try:
                with refusing_surprises():
                    self._stages[name] = Stage(self._programs[name]())
            except UnmodelledError as refusal:
                self._stages[name] = refusal
        if isinstance(stage := self._stages[name], UnmodelledError):
            raise stage
        return stage

    @functools.cached_property
    def _whole_lowered(self) -> Flow:
        self.require_threads()
        assert self._lowered
        flow = Flow(self._lowered())
        with contextlib.suppress(UnmodelledError):
            restore_lines(flow, Flow(self.written()))
        return flow

    def _at_first_modelled_stage(self, found: _Findings, work: Callable[[Stage], object]) -> None:
        try:
            work(self.stage("written"))
        except UnmodelledError as refusal:
            if self._lowered is None:
                raise
            if isinstance(refusal, FragmentFaultError):
                found.suspected.append(refusal.fault)
            work(self.stage("lowered"))

    def arguments(self, args: Sequence[Any], fresh: Collection[int]) -> Arguments:
        return Arguments(args, self._parameters, fresh)

    def require_threads(self) -> None:
        if self._lowered is None:
            raise UnmodelledError("this target's lowered IR")

    def prepare(self, searches: bool) -> None:
        """Does the work that needs no arguments. Raises `UnmodelledError` if no launch could be run."""
        self._at_first_modelled_stage(_Findings(), lambda _: None)
        with contextlib.suppress(UnmodelledError):
            if searches and _has_shared_memory(self.written()):
                self.stage("skeleton")

    def run(self, args: Sequence[Any], fresh: Collection[int], searches: bool) -> FaultSearch:
        """Runs every block. If it raises `UnmodelledError`, the tensors are as they were."""
        arguments, found = self.arguments(args, fresh), _Findings()
        problem = tuple(getattr(arg, "shape", arg) for arg in args)
        if searches and problem not in self._searched:
            self._searched.add(problem)
            self._search_lowered(arguments, found)
        self._at_first_modelled_stage(found, lambda stage: self._run_whole(stage, arguments, found, searches))
        return found.merged()

    def search(self, args: Sequence[Any], fresh: Collection[int]) -> FaultSearch:
        """Runs the blocks at the grid's edges, and leaves the tensors as they were."""
        arguments, found = self.arguments(args, fresh), _Findings()
        if self._lowered is not None:
            self._search_lowered(arguments, found)
        try:
            self._at_first_modelled_stage(found, lambda stage: self._search_edges(stage, arguments, found))
        except UnmodelledError as refusal:
            found.gaps = [f"{NOT_AT_ALL}: the simulator does not model {refusal}"]
        return found.merged()

    def sample(self, arguments: Arguments, may_run_whole: bool) -> WrittenBytes:
        """Runs enough blocks to know the last value of each byte that they write, and keeps the results."""
        if arguments.valueless:
            raise UnmodelledError("the values of tensors of this size")
        marks = WrittenBytes()

        def run(stage: Stage) -> None:
            if stage.flow.orders_blocks:
                raise UnmodelledError("the order in which a device answers atomics")
            shares_outputs = stage.has_phases or any(name.startswith("atomic") for name in stage.flow.names)
            if shares_outputs and not may_run_whole:
                raise UnmodelledError("sums over a grid of this size")
            choose = grids.every_block if shares_outputs else grids.few_blocks
            self._run_for_values(stage, arguments, choose, False, {"watchers": [marks]})

        self._at_first_modelled_stage(_Findings(), run)
        return marks

    def _search_lowered(self, arguments: Arguments, found: _Findings) -> None:
        with contextlib.suppress(UnmodelledError):
            written = self.stage("written")
            if not (_has_shared_memory(written.program) or arguments.beyond_int32(written.program)):
                return
        try:
            stage = self.stage("skeleton")
            self.require_known_addresses(stage, arguments)
            overflows = stage.flow.narrow_arithmetic(arguments.beyond_int32(stage.program))
            choose = grids.edge_blocks if overflows else grids.first_and_last
            with self.trial(stage, arguments, choose, has_values=False, checked_for_overflow=overflows) as (
                launch,
                _,
            ):
                found.faults += launch.faults.values()
        except UnmodelledError as refusal:
            found.gaps.append(f"for races between warps: the simulator does not model {refusal}")
            return
        if launch.steps > launch.step_limit:
            found.gaps.append(f"for races between warps beyond its first {SEARCH_STEPS:,} steps")

    def _search_edges(self, stage: Stage, arguments: Arguments, found: _Findings) -> None:
        self.require_known_addresses(stage, arguments)
        with self.trial(stage, arguments, grids.edge_blocks) as (launch, _):
            # Before it is lowered, an index is not yet as wide as the compiler will make it.
            if not arguments.beyond_int32(stage.program):
                found.faults += launch.faults.values()
        found.faults += self._harmful_reads(stage, arguments, launch)

    def require_known_addresses(self, stage: Stage, arguments: Arguments) -> None:
        """A few blocks cannot be run alone if where they go depends on values that are missing."""
        env = arguments.bind(stage.program)
        missing = arguments.valueless | (
            grids.written_storages(stage.flow, env) if stage.has_phases else set()
        )
        for var in stage.flow.steering() if missing else ():
            if (storage := getattr(env.get(var), "storage", None)) in missing:
                raise UnmodelledError(f"addresses that depend on {storage.name}, without its values")

    def _run_for_values(
        self,
        stage: Stage,
        arguments: Arguments,
        choose: BlockChoice,
        searches: bool,
        options: Mapping[str, Any],
    ) -> tuple[Launch, dict[Storage, Value]]:
        """Returns also what the tensors that it wrote held before. A refusal leaves them as they were."""
        written = grids.written_storages(stage.flow, arguments.bind(stage.program))
        before = {storage: storage.data.copy() for storage in written}
        limit = LOWERED_STEPS if stage.program.is_lowered else np.inf
        try:
            options = {**options, "step_limit": limit}
            launch = self._pass(stage, arguments, choose, lambda: _restore(before), searches, options)
            if launch.steps > launch.step_limit:
                raise UnmodelledError("a kernel that has to be run thread by thread, at this size")
        except UnmodelledError:
            _restore(before)
            raise
        return launch, before

    def _run_whole(self, stage: Stage, arguments: Arguments, found: _Findings, searches: bool) -> None:
        launch, before = self._run_for_values(stage, arguments, grids.every_block, searches, {"prints": True})
        found.faults += launch.faults.values()
        if not searches:
            return
        if stage.flow.orders_blocks:
            found.gaps.append("for races between blocks, which its atomics may order")
        if not any(fault.id == "deadlock" for fault in found.faults):
            found.suspected += _never_written(stage, arguments)
        if launch.unwritten_reads:
            after = {storage: storage.data.copy() for storage in before}
            _restore(before)
            found.faults += self._harmful_reads(stage, arguments, launch)
            _restore(after)

    def _harmful_reads(self, stage: Stage, arguments: Arguments, launch: Launch) -> Iterator[Fault]:
        """Kernels often read padding and mask it. A read is a fault if what it finds changes an output."""
        tensors = {pointer.storage for pointer in arguments.pointers.values()}
        for name, (fault, blocks) in launch.unwritten_reads.items():
            if stage.has_phases:
                # Its blocks cannot be run again by themselves. The poison shows in the output, if it matters.
                continue

            def chosen(_: Any, blocks: list[int] = blocks) -> list[int]:
                return sorted(set(blocks))

            outcomes = []
            for fills in ({}, *({name: byte} for byte in _GARBAGE)):
                with (
                    contextlib.suppress(UnmodelledError),
                    self.trial(stage, arguments, chosen, fills=fills) as (_, journal),
                ):
                    outcomes.append(journal.results(tensors))
            if not all(_are_same(outcomes[0], other) for other in outcomes[1:]):
                yield fault

    @contextlib.contextmanager
    def trial(
        self,
        stage: Stage,
        arguments: Arguments,
        choose: BlockChoice,
        watchers: Sequence[Watcher] = (),
        **options: Any,
    ) -> Iterator[tuple[Launch, Journal]]:
        """Runs some blocks, and takes back what they wrote once the caller has looked at it.

        `options` are fields of the `Launch`.
        """
        journal, fills = Journal(), options.get("fills", {})
        refilled = {
            one: one.data.copy() for one in set(arguments.fresh) - arguments.valueless if one.name in fills
        }
        for storage in refilled:
            storage.data.fill(fills[storage.name])
        options = {"step_limit": SEARCH_STEPS, "watchers": [journal, *watchers], **options}
        try:
            yield self._pass(stage, arguments, choose, journal.undo, True, options), journal
        finally:
            journal.undo()
            _restore(refilled)

    def _pass(
        self,
        stage: Stage,
        arguments: Arguments,
        choose: BlockChoice,
        undo: Callable[[], None],
        searches: bool,
        options: Mapping[str, Any],
    ) -> Launch:
        """It starts again whenever it learns that some warps have to run apart from the others."""
        env = arguments.bind(stage.program)
        while True:
            launch = Launch(stage.program, self.machine, stage.operations, stage.rank, **options)
            launch.watchers = list(launch.watchers)
            checks_values = searches and launch.has_values
            if checks_values and not stage.flow.orders_blocks:
                launch.watchers.append(BlockRaces(grids.written_storages(stage.flow, env)))
            for storage in arguments.fresh:
                storage.written = zeros(storage.size, np.uint8) if checks_values else None
            try:
                with contextlib.suppress(DeadlockError, OutOfStepsError), refusing_surprises():
                    Run(launch, stage.flow, choose, stage.teams).start(env)
            except DivergedError:
                undo()
            else:
                return launch


def _restore(contents: Mapping[Storage, Value]) -> None:
    for storage, data in contents.items():
        storage.data[:] = data


def _are_same(first: list[Value], second: list[Value]) -> bool:
    if [one.shape for one in first] != [one.shape for one in second]:
        return False
    return not any(differ(one, other).any() for one, other in zip(first, second, strict=True))


def _has_shared_memory(program: ir.Program) -> bool:
    allocations = (stmt for stmt in ir.statements(program.body) if isinstance(stmt, ir.Allocate))
    return any(stmt.buffer.scope.startswith("shared") for stmt in allocations)


def _never_written(stage: Stage, arguments: Arguments) -> Iterator[Fault]:
    for storage, position in arguments.fresh.items():
        buffer = stage.program.parameters[position]
        if storage.written is None or storage.written.all() or not isinstance(buffer, ir.Buffer):
            continue
        missing = (storage.written == 0)[:: max(1, bits_of(element_type(buffer.dtype)) // 8)]
        first = ", ".join(map(str, np.unravel_index(missing.argmax(), storage.shape or missing.shape)))
        stores = [
            stmt
            for stmt in ir.statements(stage.program.body)
            if buffer.data in stage.flow.written_by((stmt,))
        ]
        message = (
            f"{int(missing.sum()):,} of the {missing.size:,} elements of the output {storage.name} are never "
            f"written, from {storage.name}[{first}] on."
        )
        yield Fault(
            "uninitialised", storage.name, tuple(dict.fromkeys(s.line for s in stores if s.line)), message
        )
