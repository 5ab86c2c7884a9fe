"""Finds the LDS accesses that touch the same bytes in no fixed order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ktui.model.task import Task
from ktui.vendors.amd.assembly.accesses import Shape
from ktui.vendors.amd.assembly.checks.lds_touches import Pattern, Touch, TouchRun
from ktui.vendors.amd.assembly.checks.pipes import occupancy_of
from ktui.vendors.amd.assembly.checks.scoreboard import Pipe, Queue, Snapshot, merge
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.emulator.arguments import KernelMemory
from ktui.vendors.amd.assembly.emulator.slicing import Slice
from ktui.vendors.amd.assembly.emulator.state import State
from ktui.vendors.amd.assembly.flow import Block
from ktui.vendors.amd.isa import Instruction, wait_limits

_SIGNALS = ("s_barrier", "s_barrier_signal", "s_barrier_signal_isfirst")
_BARRIER_WAITS = ("s_barrier", "s_barrier_wait")
_LDS_COUNTERS = ("lgkmcnt", "dscnt")
_UNORDERED_LIMIT = 4096
"""Accesses with no barrier between them that are remembered."""

Kind = Literal["no barrier", "under way at a barrier", "under way"]


class Crossing(NamedTuple):
    """A barrier that an access was still under way at."""

    barrier: int
    pipe: Pipe
    age: int


class Race(NamedTuple):
    kind: Kind
    first: Touch
    second: Touch
    crossing: Crossing | None
    """For `under way`, it has the second access in place of a barrier."""
    example: tuple[int, int, int] | None
    """The first access's wave, the second's, and a byte that they share. `None` if addresses are unknown."""


class _Event(NamedTuple):
    """What an instruction does to the order of accesses."""

    pipes: tuple[tuple[Pipe, int], ...] = ()
    limits: Mapping[str, int] | None = None
    signals: bool = False
    awaits: bool = False


@dataclass(frozen=True)
class _History:
    unordered: Mapping[Touch, Crossing | None] = field(default_factory=dict)
    """The accesses that no barrier has put behind all waves."""
    under_way: Snapshot = field(default_factory=dict)
    """Those among them that are not waited for, by their numbers."""
    signalled: frozenset[Touch] = frozenset()
    """Those that had finished at an `s_barrier_signal`, whose `s_barrier_wait` has yet to come."""

    def merged(self, other: "_History") -> "_History":
        unordered = {**self.unordered, **other.unordered}
        signalled = frozenset(
            touch
            for touch in self.signalled | other.signalled
            if all(touch in side.signalled or touch not in side.unordered for side in (self, other))
        )
        under_way = merge(self.under_way, other.under_way)
        is_same = (len(unordered), under_way, signalled) == (
            len(self.unordered),
            self.under_way,
            self.signalled,
        )
        return self if is_same else _History(unordered, under_way, signalled)


class LdsRun(TouchRun):
    def __init__(
        self,
        code: Code,
        sliced: Slice,
        shapes: Mapping[int, Sequence[Shape]],
        memory: KernelMemory,
        task: Task,
    ) -> None:
        super().__init__(code, sliced, shapes, memory, task)
        self.races: dict[tuple[int, int, Kind], Race] = {}
        self.split_barrier: int | None = None
        """One that only some of the waves reach together."""
        self.forgot = False
        """There were too many accesses with no barrier between them to compare them all."""
        self._may_race = any(shape.kind != "load" for own in shapes.values() for shape in own)
        self._has_copies = any(shape.copies for own in shapes.values() for shape in own)
        self._shared: dict[tuple[Pattern, Pattern, int, bool], tuple[int, int, int] | None] = {}
        self._events = code.decoded.each(lambda found, _: self._event(found)) if self._may_race else []

    def _event(self, instruction: Instruction) -> _Event | None:
        name, arch = instruction.name, self._code.arch
        if name.startswith("s_wait"):
            return _Event(limits=wait_limits(instruction, arch))
        if name.startswith("s_barrier"):
            return _Event(signals=name in _SIGNALS, awaits=name in _BARRIER_WAITS)
        if name[1:2] == "_":
            return None
        return _Event(occupancy_of(instruction, arch, False).memory)

    def _leave(self, block: Block, state: State) -> None:
        if self._may_race:
            self._order(block, state)
        super()._leave(block, state)

    def _order(self, block: Block, state: State) -> None:
        """Brings the state's history past the accesses, waits and barriers of a block that has just run."""
        history = state.history or _History()
        assert isinstance(history, _History)
        unordered, signalled = dict(history.unordered), set(history.signalled)
        queues = {pipe: Queue(pipe, ages) for pipe, ages in history.under_way.items()}
        for index, event in enumerate(self._events[block.start : block.end], block.start):
            if event is None:
                continue
            pipes, limits, signals, awaits = event
            if limits:
                for pipe, queue in queues.items():
                    queue.wait(limits.get(pipe.counter, pipe.limit))
            if signals:
                under_way = self._signal(index, state, queues)
                signalled, unordered = unordered.keys() - under_way.keys(), unordered | under_way
            if awaits:
                unordered = {touch: since for touch, since in unordered.items() if touch not in signalled}
                signalled = set()
            if touch := self._arrivals.pop(index, None):
                self._compare(touch, unordered if len(state.rows) > 1 else {}, queues)
                unordered[touch] = None
                signalled.discard(touch)
            for pipe, steps in pipes:
                if touch and (touch.shape.copies or pipe.counter in _LDS_COUNTERS):
                    if pipe not in queues:
                        queues[pipe] = Queue(pipe, {})
                    queues[pipe].issue(touch.number, 0, steps)
                elif pipe in queues:
                    queues[pipe].now += steps
        if len(unordered) > _UNORDERED_LIMIT:
            self.forgot = self.forgot or len(state.rows) > 1
            unordered = dict(list(unordered.items())[-_UNORDERED_LIMIT:])
        ages = {pipe: queue.ages() for pipe, queue in queues.items() if queue.entries}
        state.history = _History(unordered, ages, frozenset(signalled))

    def _under_way(self, at: int, queues: Mapping[Pipe, Queue]) -> dict[Touch, Crossing | None]:
        return {
            self.touches[number]: Crossing(at, pipe, queue.now - issued)
            for pipe, queue in queues.items()
            for issued, (number, _) in queue.entries
            if queue.now - issued < pipe.limit
        }

    def _signal(self, index: int, state: State, queues: dict[Pipe, Queue]) -> dict[Touch, Crossing | None]:
        if not state.has_every_wave:
            # Which barrier of the other waves this one meets is not followed.
            self.split_barrier = index if self.split_barrier is None else self.split_barrier
        return self._under_way(index, queues)

    def _compare(
        self, touch: Touch, unordered: Mapping[Touch, Crossing | None], queues: Mapping[Pipe, Queue]
    ) -> None:
        kind = touch.shape.kind
        for earlier, crossing in unordered.items():
            is_harmless = earlier.shape.kind == kind and (kind != "store" or earlier.index == touch.index)
            if not is_harmless:
                self._meet("under way at a barrier" if crossing else "no barrier", earlier, touch, crossing)
        if self._has_copies and not touch.shape.copies:
            # A wave's own LDS instructions run in order, but its copies do not join that order.
            copies = {pipe: queue for pipe, queue in queues.items() if pipe.counter not in _LDS_COUNTERS}
            for earlier, crossing in self._under_way(touch.index, copies).items():
                if kind != "load" or earlier.shape.kind != "load":
                    self._meet("under way", earlier, touch, crossing)

    def _meet(self, kind: Kind, first: Touch, second: Touch, crossing: Crossing | None) -> None:
        key, example = (first.index, second.index, kind), None
        if first.pattern and second.pattern:
            shift = second.start - first.start
            if not -second.pattern.size < shift < first.pattern.size:
                return
            pair = (first.pattern, second.pattern, shift, kind == "under way")
            if pair not in self._shared:
                self._shared[pair] = _shared_byte(*pair)
            if (shared := self._shared[pair]) is None:
                return
            example = (shared[0], shared[1], first.start + shared[2])
        elif first.shape.kind == second.shape.kind:
            return
        elif self.trails[first.index].placed and self.trails[second.index].placed:
            # They were compared on earlier trips. If those do not stand for all, the trail is lost.
            return
        if key not in self.races or (example and not self.races[key].example):
            self.races[key] = Race(kind, first, second, crossing, example)


def _shared_byte(first: Pattern, second: Pattern, shift: int, same_wave: bool) -> tuple[int, int, int] | None:
    moved = [bits << shift if shift >= 0 else bits >> -shift for bits in second.by_wave]
    for wave, own in enumerate(first.by_wave):
        for other, theirs in enumerate(moved):
            if (wave == other) == same_wave and (common := own & theirs):
                return wave, other, (common & -common).bit_length() - 1
    return None
