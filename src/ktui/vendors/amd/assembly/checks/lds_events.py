"""Runs a workgroup, and finds the LDS accesses that touch the same bytes in no fixed order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ktui.model.task import Task
from ktui.vendors.amd.assembly.accesses import Shape
from ktui.vendors.amd.assembly.checks.pipes import occupancy_of
from ktui.vendors.amd.assembly.checks.scoreboard import Pipe, Queue, Snapshot, merge
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.emulator.addresses import address_of
from ktui.vendors.amd.assembly.emulator.arguments import KernelMemory
from ktui.vendors.amd.assembly.emulator.run import STEP_LIMIT, Run
from ktui.vendors.amd.assembly.emulator.semantics import MALFORMED
from ktui.vendors.amd.assembly.emulator.slicing import Slice
from ktui.vendors.amd.assembly.emulator.state import State
from ktui.vendors.amd.assembly.emulator.step import Step
from ktui.vendors.amd.assembly.emulator.tensor import tensor_copy
from ktui.vendors.amd.assembly.emulator.values import Array, Unknown
from ktui.vendors.amd.assembly.flow import Block
from ktui.vendors.amd.isa import Instruction, wait_limits

LDS_LIMIT = 320 * 1024
"""No target has more. Kernels turn lanes off by pointing them far beyond it."""
TRIPS = 3
"""Of each loop, with its real addresses. That brings a double buffer back to where it started."""

_LEAST_STEPS, _STEPS_PER_INSTRUCTION = 30_000, 10
_LARGEST_OFFSET = 2**17
_SIGNALS = ("s_barrier", "s_barrier_signal", "s_barrier_signal_isfirst")
_BARRIER_WAITS = ("s_barrier", "s_barrier_wait")
_UNORDERED_LIMIT = 4096
"""Accesses with no barrier between them that are remembered."""

Kind = Literal["no barrier", "under way at a barrier", "under way"]


@dataclass(eq=False)
class _Pattern:
    """The bytes that each wave touches, as bits that count from the lowest address."""

    by_wave: tuple[int, ...]
    size: int


@dataclass(eq=False)
class Touch:
    """One run of one LDS instruction."""

    index: int
    shape: Shape
    pattern: _Pattern | None
    start: int = 0
    why: Unknown | None = None
    """Why its addresses are not known."""
    in_doubt: bool = False
    """Some of its lanes may be off."""


class Crossing(NamedTuple):
    """A barrier that a write was still under way at."""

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


@dataclass(frozen=True)
class _History:
    unordered: Mapping[Touch, Crossing | None] = field(default_factory=dict)
    """The accesses that no barrier has put behind all waves."""
    under_way: Snapshot = field(default_factory=dict)
    """The writes among them that are not waited for, by their numbers."""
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


class LdsRun(Run):
    def __init__(
        self,
        code: Code,
        sliced: Slice,
        shapes: Mapping[int, Sequence[Shape]],
        memory: KernelMemory,
        task: Task,
    ) -> None:
        super().__init__(code, sliced, shapes, memory, 0, task)
        self.step_limit = min(STEP_LIMIT, _LEAST_STEPS + _STEPS_PER_INSTRUCTION * len(code.statements))
        self.races: dict[tuple[int, int, Kind], Race] = {}
        self.touches: list[Touch] = []
        self.placed: set[int] = set()
        """The accesses whose addresses were known on some trip."""
        self.split_barrier: int | None = None
        """One that only some of the waves reach together."""
        self._may_race = any(shape.kind != "load" for own in shapes.values() for shape in own)
        self.forgot = False
        """There were too many accesses with no barrier between them to compare them all."""
        self._arrivals: dict[int, Touch] = {}
        self._numbers: dict[tuple[object, ...], int] = {}
        self._patterns: dict[tuple[object, ...], _Pattern] = {}
        self._bases: dict[tuple[object, ...], tuple[tuple[_Pattern, int] | None, object, Array]] = {}
        self._shared: dict[tuple[_Pattern, _Pattern, int, bool], tuple[int, int, int] | None] = {}
        self._pipes: dict[str, tuple[tuple[Pipe, int], ...]] = {}
        self._events: dict[Block, list[int]] = {}

    def _keeps_going(self, accesses: Sequence[int], trips: int) -> bool:
        return bool(accesses) and trips < (TRIPS if len(self._loops) <= 2 else 1)

    def _observe(self, step: Step) -> None:
        index, lanes = step.index, step.state.lanes
        self.visits[index] = step.state.rows
        shape, instruction = self._shapes[index][0], self._code.decoded.instructions[index]
        if not (lanes.full or lanes.on.any()):
            return
        active = lanes.on
        try:
            if instruction.name.startswith("tensor_"):
                (address, _), tile, waves = tensor_copy(step, instruction, "lds", step.state.rows)
                active = waves & (step.state.waves.lanes == 0)
                shape = shape._replace(width=tile.width, offsets=tile.offsets) if tile else shape
            else:
                address = address_of(step, instruction, shape).low
            data, why = address.data, address.why
        except MALFORMED:
            data, why = None, Unknown("cannot be read from these operands")
        pattern, start = (None, 0) if data is None else self._place(data, active, shape)
        if (number := self._numbers.get(key := (index, pattern, start))) is None:
            number = self._numbers[key] = len(self.touches)
            self.touches.append(Touch(index, shape, pattern, start, why, lanes.why is not None))
        if pattern:
            self.placed.add(index)
        self._arrivals[index] = self.touches[number]

    def _place(self, data: Array | int, active: Array, shape: Shape) -> tuple[_Pattern, int]:
        """Unrolled code uses one register with many offsets, so its pattern is worked out once."""
        first = min(shape.offsets)
        offsets = tuple(offset - first for offset in shape.offsets)
        key = (id(data), id(active), offsets, shape.width)
        if key not in self._bases:
            # The arrays are kept, so that their ids stay their own.
            is_low = np.max(data) + _LARGEST_OFFSET < 2**32
            base = self._pattern(data, active, shape._replace(offsets=offsets)) if is_low else None
            self._bases[key] = base, data, active
        base = self._bases[key][0]
        return (base[0], base[1] + first) if base else self._pattern(data, active, shape)

    def _pattern(self, data: Array | int, active: Array, shape: Shape) -> tuple[_Pattern, int]:
        """Accesses that differ only in where they start share one."""
        # An address wraps at 32 bits, so a negative base with a larger offset is in range.
        addresses = (np.broadcast_to(data, active.shape) + min(shape.offsets)) & 0xFFFF_FFFF
        active = active & (addresses < LDS_LIMIT)
        start = int(addresses[active].min()) if active.any() else 0
        relative = np.where(active, addresses - start, -1)
        offsets = tuple(offset - min(shape.offsets) for offset in shape.offsets)
        if (key := (relative.tobytes(), offsets, shape.width)) not in self._patterns:
            covered = (np.array(offsets)[:, None] + np.arange(shape.width)).ravel()
            size = int(relative.max() + covered.max() + 1) if active.any() else 0
            bits = np.zeros((len(relative), size), bool)
            waves, lanes = np.nonzero(active)
            bits[waves[:, None], relative[waves, lanes][:, None] + covered] = True
            rows = np.packbits(bits, axis=1, bitorder="little")
            self._patterns[key] = _Pattern(tuple(int.from_bytes(row, "little") for row in rows), size)
        return self._patterns[key], start

    def _leave(self, block: Block, state: State) -> None:
        if self._may_race:
            self._order(block, state)
        super()._leave(block, state)

    def _order(self, block: Block, state: State) -> None:
        """Brings the state's history past the accesses, waits and barriers of a block that has just run."""
        history, instructions = state.history or _History(), self._code.decoded.instructions
        assert isinstance(history, _History)
        unordered, signalled = dict(history.unordered), set(history.signalled)
        queues = {pipe: Queue(pipe, ages) for pipe, ages in history.under_way.items()}
        for index in self._events_in(block):
            instruction, touch = instructions[index], self._arrivals.pop(index, None)
            if instruction.name.startswith("s_wait"):
                limits = wait_limits(instruction, self._code.arch) if queues else {}
                for pipe, queue in queues.items():
                    queue.wait(limits.get(pipe.counter, pipe.limit))
            elif instruction.name.startswith("s_barrier"):
                if instruction.name in _SIGNALS:
                    under_way = self._signal(index, state, queues)
                    signalled, unordered = unordered.keys() - under_way.keys(), unordered | under_way
                if instruction.name in _BARRIER_WAITS:
                    unordered = {touch: since for touch, since in unordered.items() if touch not in signalled}
                    signalled = set()
            else:
                if touch:
                    self._compare(touch, unordered, queues)
                    unordered[touch] = None
                    signalled.discard(touch)
                self._issue(instruction, touch, queues)
        if len(unordered) > _UNORDERED_LIMIT:
            self.forgot = self.forgot or len(state.rows) > 1
            unordered = dict(list(unordered.items())[-_UNORDERED_LIMIT:])
        ages = {pipe: queue.ages() for pipe, queue in queues.items() if queue.entries}
        state.history = _History(unordered, ages, frozenset(signalled))

    def _events_in(self, block: Block) -> list[int]:
        if block not in self._events:
            instructions = self._code.decoded.instructions
            self._events[block] = [
                index
                for index in range(block.start, block.end)
                if instructions[index].name[1:2] != "_"
                or instructions[index].name.startswith(("s_wait", "s_barrier"))
            ]
        return self._events[block]

    def _issue(self, instruction: Instruction, touch: Touch | None, queues: dict[Pipe, Queue]) -> None:
        if instruction.text not in self._pipes:
            self._pipes[instruction.text] = occupancy_of(instruction, self._code.arch, False).memory
        for pipe, steps in self._pipes[instruction.text]:
            if touch and touch.shape.kind != "load":
                number = self._numbers[touch.index, touch.pattern, touch.start]
                queues.setdefault(pipe, Queue(pipe, {})).issue(number, 0, steps)
            elif pipe in queues:
                queues[pipe].now += steps

    def _under_way(self, at: int, queues: Mapping[Pipe, Queue]) -> dict[Touch, Crossing | None]:
        return {
            self.touches[number]: Crossing(at, pipe, queue.now - issued)
            for pipe, queue in queues.items()
            for issued, (number, _) in queue.entries
            if queue.now - issued < pipe.limit
        }

    def _signal(self, index: int, state: State, queues: dict[Pipe, Queue]) -> dict[Touch, Crossing | None]:
        if not state.rows.all():
            # Which barrier of the other waves this one meets is not followed.
            self.split_barrier = index if self.split_barrier is None else self.split_barrier
        return self._under_way(index, queues)

    def _compare(
        self, touch: Touch, unordered: Mapping[Touch, Crossing | None], queues: Mapping[Pipe, Queue]
    ) -> None:
        kind = touch.shape.kind
        for earlier, crossing in unordered.items() if len(self.visits[touch.index]) > 1 else ():
            is_harmless = earlier.shape.kind == kind and (kind != "store" or earlier.index == touch.index)
            if not is_harmless:
                self._meet("under way at a barrier" if crossing else "no barrier", earlier, touch, crossing)
        if not touch.shape.copies:
            # A wave's own LDS instructions run in order, but its copies into LDS do not join that order.
            copies = {pipe: queue for pipe, queue in queues.items() if pipe.name != "lds"}
            for earlier, crossing in self._under_way(touch.index, copies).items():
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
        elif first.shape.kind == second.shape.kind or {first.index, second.index} <= self.placed:
            return
        if key not in self.races or (example and not self.races[key].example):
            self.races[key] = Race(kind, first, second, crossing, example)


def _shared_byte(
    first: _Pattern, second: _Pattern, shift: int, same_wave: bool
) -> tuple[int, int, int] | None:
    moved = [bits << shift if shift >= 0 else bits >> -shift for bits in second.by_wave]
    for wave, own in enumerate(first.by_wave):
        for other, theirs in enumerate(moved):
            if (wave == other) == same_wave and (common := own & theirs):
                return wave, other, (common & -common).bit_length() - 1
    return None
