"""Races that show before the compiler has put in any barrier: within a parallel loop, and between blocks."""

import math
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from ktui.languages.tilelang.onhost.simulator.access import differ, element_name, report
from ktui.languages.tilelang.onhost.simulator.memory import Shape, Storage, active, both, joint_shape, zeros
from ktui.languages.tilelang.onhost.simulator.numbers import Value, bits_of
from ktui.languages.tilelang.onhost.simulator.state import Access, Lanes, at_lane, first_lane

_PAST = {"read": "read", "write": "written", "atomic": "updated atomically"}
_LINE_BITS = 20
_SEVERAL = (1 << 40) - 1
"""It stands in a mark for more than one block."""
_LOG_LIMIT = 256
"""The accesses to one buffer that are compared with each other at once."""


class BlockRaces:
    """Marks each element of a written tensor with the block and line that last read, wrote or updated it."""

    def __init__(self, written: Collection[Storage]) -> None:
        self._written = written
        self._marks: dict[tuple[Storage, int, str], Value] = {}

    def forget(self) -> None:
        """All that has happened comes before all that will."""
        self._marks.clear()

    def note(self, lanes: Lanes, access: Access) -> None:
        place = access.place
        if place.storage not in self._written or math.prod(lanes.batch.grid) == 1:
            return
        bits, block = bits_of(place.dtype), lanes.blocks.astype(np.int64) + 1
        again: Value = False
        for kind in _PAST:
            if (marks := self._marks.get((place.storage, bits, kind))) is None:
                continue
            earlier = place.take(marks)
            if not earlier.any():
                continue
            others = both((earlier != 0) & (earlier >> _LINE_BITS != block), access.mask)
            if kind == access.kind:
                again = others
            if others.any() and (clash := _clash(access, kind, earlier, others)) is not None and clash.any():
                self._report(lanes, access, kind, earlier, clash)
        self._mark(access, bits, block, again)

    def _mark(self, access: Access, bits: int, block: Value, again: Value) -> None:
        place, key = access.place, (access.place.storage, bits, access.kind)
        if key not in self._marks:
            self._marks[key] = zeros(8 * place.storage.size // bits, np.int64)
        marks, mine = self._marks[key], block << _LINE_BITS | access.line
        if place.put(marks, mine, access.mask) and block.size > 1:
            again = again | both(place.take(marks) != mine, access.mask)
        if np.any(again):
            place.put(marks, np.int64(_SEVERAL << _LINE_BITS | access.line), again)

    @staticmethod
    def _report(lanes: Lanes, access: Access, kind: str, earlier: Value, clash: Value) -> None:
        position, place = first_lane(clash), access.place
        other, line = divmod(int(at_lane(earlier, position)), 1 << _LINE_BITS)
        who = "other blocks" if other == _SEVERAL else lanes.batch.name(other - 1)
        message = (
            f"{element_name(place, int(at_lane(place.flat, position)))} is {_PAST[kind]} by {who}{on(line)}, "
            f"and {_PAST[access.kind]} by {lanes.batch.name(int(at_lane(lanes.blocks, position)))}"
            f"{on(access.line)}. Blocks run in no order."
        )
        lanes.report("race", place.name, (line, access.line), message, position)


def _clash(access: Access, kind: str, earlier: Value, others: Value) -> Value:
    """Returns the lanes for which it matters that another block made an access of that kind."""
    if access.kind == "write" and kind != "atomic":
        return others & differ(access.place.read(), access.values)
    if access.kind == "read" and kind == "write":
        # Blocks that each write the same value may each read it back.
        return others & (earlier >> _LINE_BITS != _SEVERAL)
    return None if access.kind == kind else others


def on(line: int) -> str:
    return f" on line {line}" if line else ""


class LoopRaces:
    """Keeps the accesses of one parallel loop to the buffers that it writes, and compares them at its end."""

    def __init__(self, written: Collection[Storage]) -> None:
        self._written = written
        self._log: dict[tuple[Storage, int], list[tuple[Access, Any]]] = defaultdict(list)
        self._loops: list[Any] = []

    def note(self, lanes: Lanes, access: Access) -> None:
        place = access.place
        if (
            place.storage not in self._written
            or access.kind == "atomic"
            or len(lanes.loops) < len(self._loops)
        ):
            return
        if lanes.loops != self._loops:
            self.check(lanes)
            self._loops = list(lanes.loops)
        log = self._log[place.storage, bits_of(place.dtype)]
        for earlier, statement in log:
            if earlier.mask is access.mask and earlier.place.is_same(place):
                if earlier.kind == access.kind and statement is lanes.statement:
                    earlier.values = access.values
                    return
                if earlier.kind == "write" and access.kind == "read":
                    # An iteration reads back what it wrote itself.
                    return
        log.append((access, lanes.statement))
        if len(log) > _LOG_LIMIT:
            del log[_LOG_LIMIT // 2]

    def check(self, lanes: Lanes) -> None:
        inner, lanes.loops = lanes.loops, self._loops
        for log in self._log.values():
            first, shape = log[0][0].place, lanes.shape
            if len(log) == 1 or not any(access.kind == "write" for access, _ in log):
                continue
            is_elementwise = first.steps and first.shape[:-1] == shape[:-1]
            if not (is_elementwise and all(access.place.is_same(first) for access, _ in log)):
                _compare(lanes, log, shape)
        lanes.loops = inner
        self._log.clear()


def _compare(lanes: Lanes, log: list[tuple[Access, Any]], lanes_shape: Shape) -> None:
    iterations = np.arange(math.prod(lanes_shape)).reshape(lanes_shape)
    per_block, rows = math.prod(lanes_shape[1:]), []
    for access, _ in log:
        shape = joint_shape(lanes_shape, access.place.flat, access.mask)
        rows.append((active(access.place.flat, access.mask, shape), active(iterations, access.mask, shape)))
    if not (touched := [elements for elements, _ in rows if elements.size]):
        return
    low = min(int(elements.min()) for elements in touched)
    owners = zeros(max(int(elements.max()) for elements in touched) - low + 1, np.int64)
    for number, ((access, _), (elements, who)) in enumerate(zip(log, rows, strict=True)):
        if access.kind == "write":
            owners[elements - low] = who * len(log) + number + 1
    for (access, statement), (elements, who) in zip(log, rows, strict=True):
        writer, entry = np.divmod(owners[elements - low] - 1, len(log))
        clash = (writer >= 0) & (writer != who) & (writer // per_block == who // per_block)
        if access.kind == "write" and clash.any():
            lost = differ(access.place.read(), access.values)
            clash &= active(lost, access.mask, joint_shape(lanes_shape, access.place.flat, access.mask))
        if not clash.any():
            continue
        first = int(clash.argmax())
        write, writing = log[entry[first]]
        # With one iteration to a thread, the compiler can put a barrier between two statements.
        may_get_barrier = access.place.storage.space == "shared" and per_block <= lanes.threads.size
        if not (may_get_barrier and writing is not statement):
            one, other = (tuple(map(int, np.unravel_index(n[first], lanes_shape))) for n in (writer, who))
            message = (
                f"{element_name(access.place, int(elements[first]))} is written by {lanes.who(one)}"
                f"{on(write.line)}, and {_PAST[access.kind]} by {lanes.who(other)}{on(access.line)}. "
                "The iterations of a parallel loop run in no order."
            )
            fault = lanes.fault("race", access.place.name, (write.line, access.line), message, other)
            report(lanes, access.place.storage, fault)
            return
