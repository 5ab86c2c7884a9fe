"""Records one block's buffers after each of its tile operations."""

import math
from typing import Any

import numpy as np

from ktui.languages.tilelang.onhost.simulator import ir
from ktui.languages.tilelang.onhost.simulator.memory import Place, Pointer, Storage, along, both, joint_shape
from ktui.languages.tilelang.onhost.simulator.numbers import Value, element_type, is_float, wide_type, widened
from ktui.languages.tilelang.onhost.simulator.state import BLOCK, Access, Lanes, first_lane
from ktui.languages.tilelang.onhost.simulator.statements import OutOfStepsError
from ktui.model.kernel import Fault
from ktui.model.simulation import Contents, RecordedBuffer, Step

MOST_BYTES = 32 << 20
MOST_STEPS = 5000


class ElementWatch:
    """Finds the blocks that write one element of a tensor."""

    def __init__(self, storage: Storage | None, bit: int = 0) -> None:
        self._storage = storage
        self._bit = bit
        self.block: int | None = None
        """The last one so far."""

    def note(self, lanes: Lanes, access: Access) -> None:
        place = access.place
        if access.kind != "read" and place.storage is self._storage:
            hits = both(place.flat == self._bit // (8 * place.dtype.itemsize), access.mask)
            if hits.any():
                hits = np.broadcast_to(hits, joint_shape(lanes.blocks.shape, hits))
                self.block = int(lanes.batch.numbers[first_lane(hits)[BLOCK]])


class Recorder:
    def __init__(self, program: ir.Program, element: ElementWatch) -> None:
        self._element = element
        self._counters: dict[ir.Stmt, tuple[ir.Var, ...]] = {}
        self._note_loops(program.body, ())
        allocated = [stmt.buffer for stmt in ir.statements(program.body) if isinstance(stmt, ir.Allocate)]
        self._tiles = [one for one in allocated if not one.is_private and one.scope != "global"]
        self._written: dict[Storage, None] = {}
        self._not_finite: dict[Storage, Value] = {}
        self._faults: set[Fault] = set()
        self._bytes = 0
        self._read_infinity = False
        self.buffers: dict[Storage, RecordedBuffer] = {}
        self.steps: list[Step] = []
        self.grid: tuple[int, ...] = ()
        self.is_cut = False

    def _note_loops(self, body: ir.Body, around: tuple[ir.Var, ...]) -> None:
        for stmt in body:
            self._counters[stmt] = around
            self._note_loops(ir.inner(stmt), (*around, stmt.var) if isinstance(stmt, ir.Loop) else around)

    def note(self, lanes: Lanes, access: Access) -> None:
        storage = access.place.storage
        if access.kind != "read":
            self._written[storage] = None
        elif storage in self._not_finite:
            self._read_infinity |= bool(self._not_finite[storage].any())

    def after(self, lanes: Lanes, stmt: ir.Stmt) -> None:
        if lanes.batch.barriers is None:
            # The statement belongs to the host function.
            return
        self.grid = lanes.batch.grid
        if isinstance(stmt, ir.Allocate) and stmt.buffer in self._tiles:
            self._add_buffer(lanes, stmt.buffer)
        seen = [*lanes.launch.faults.values(), *(fault for fault in lanes.launch.unwritten_reads.values())]
        faults = tuple(fault for fault in seen if fault not in self._faults)
        if not (self._written or faults):
            return
        if self._bytes > MOST_BYTES or len(self.steps) == MOST_STEPS:
            self.is_cut = True
            raise OutOfStepsError
        self._faults.update(faults)
        contents, not_finite = [], None
        for storage in filter(self.buffers.__contains__, self._written):
            values, unwritten = self._contents(lanes, storage)
            contents.append(
                Contents(
                    self.buffers[storage].name,
                    values.tobytes(),
                    unwritten.tobytes() if unwritten.any() else b"",
                )
            )
            self._bytes += values.nbytes
            if (element := self._new_not_finite(storage, values, unwritten, stmt)) is not None:
                not_finite = not_finite or (self.buffers[storage].name, element)
        counters = ", ".join(f"{var.name}={np.ravel(lanes.env[var])[0]}" for var in self._counters[stmt])
        tensors = tuple(storage.name for storage in self._written if storage.space == "global")
        self.steps.append(
            Step(
                stmt.line,
                counters,
                tuple(contents),
                tensors,
                not_finite,
                faults,
                self._element.block is not None,
                max(one.line for one in ir.statements((stmt,))),
            )
        )
        self._written, self._element.block, self._read_infinity = {}, None, False

    def _add_buffer(self, lanes: Lanes, buffer: ir.Buffer) -> None:
        storage, dtype = lanes.env[buffer.data].storage, element_type(buffer.dtype)
        name = buffer.name
        while any(known.name == name for other, known in self.buffers.items() if other is not storage):
            name += "′"
        held_as: Any = "float32" if wide_type(dtype) == np.float32 or dtype.itemsize <= 2 else "float64"
        self.buffers[storage] = RecordedBuffer(name, storage.space, buffer.dtype, storage.shape, held_as)

    def _contents(self, lanes: Lanes, storage: Storage) -> tuple[Value, Value]:
        buffer = self.buffers[storage]
        elements = along(-1, math.prod(buffer.shape), lanes.rank, np.int64)
        place = Place.scattered(Pointer(storage), element_type(buffer.dtype), elements, lanes.rank)
        unwritten = (
            np.zeros(elements.size, bool) if storage.written is None else place.unwritten().reshape(-1)
        )
        return widened(place.read()).astype(buffer.held_as).reshape(-1), unwritten

    def _new_not_finite(self, storage: Storage, values: Value, unwritten: Value, stmt: ir.Stmt) -> int | None:
        """An infinity that the statement spells out, such as a mask's, or only passes on, is not new."""
        before = self._not_finite.get(storage, np.zeros(values.size, np.int8))
        now = self._not_finite[storage] = np.where(unwritten, 0, np.isinf(values) + 2 * np.isnan(values))
        parts = ir.nodes(*(expr for one in ir.statements((stmt,)) for expr in ir.operands(one)))
        constants = (part.value for part in parts if isinstance(part, ir.Const) and part.dtype != "handle")
        spells_infinity = any(is_float(value.dtype) and np.isinf(widened(value)) for value in constants)
        new = (now > before) & ((now == 2) | (not (spells_infinity or self._read_infinity)))
        return int(new.argmax()) if new.any() else None
