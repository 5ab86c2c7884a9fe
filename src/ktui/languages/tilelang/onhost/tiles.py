"""Reads a kernel's parameters, buffers and tile operations from its IR, before any pass."""

import math
from dataclasses import dataclass, field
from typing import Any

from tilelang import tvm
from tilelang.ir import get_prim_func_span, get_stmt_span, span_to_location

from ktui.languages.tilelang.onhost.program import TileProgram
from ktui.languages.tilelang.onhost.runtimes import scope_memory
from ktui.model.kernel import TileBuffer, TileOperation
from ktui.worker.run.adapter.outline import HostParameter, Outline

tirx = tvm.tirx

_READ, _WRITE = 1, 2
_KINDS = ("gemm", "atomic", "copy", "reduce", "fill", "cumsum", "im2col", "transpose")


@dataclass
class _Operation:
    line: int
    kind: str
    loops: list[list[int]]
    """The first and last lines of each sequential loop around it, which grow as the walk goes on."""
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)


def outline(program: TileProgram, runtime: str) -> Outline:
    func = program.func
    file, line = span_to_location(get_prim_func_span(func)) or (None, None)
    walk = _Walk(func, file)
    walk.visit(func.body, repeats=1, line=line or 0, parallel_line=None)
    operations = list(walk.operations.values())
    return Outline(
        file,
        line,
        tuple(
            walk.parameter(var, func.buffer_map.get(var), index in program.out_idx)
            for index, var in enumerate(func.params)
        ),
        tuple(_tile_buffer(buffer, runtime, operations) for buffer in walk.buffers.values()),
        tuple(TileOperation(op.line, op.kind, tuple(op.reads), tuple(op.writes)) for op in operations),
        flops=None if walk.pads_a_tile else walk.flops or None,
        multiplies=walk.flops != 0,
        writes_elsewhere=not walk.written.isdisjoint(walk.pointers),
    )


def constant(expr: Any) -> int | str:
    if not isinstance(expr, int | tirx.IntImm):
        expr = tvm.arith.Analyzer().simplify(expr)
    return int(expr) if isinstance(expr, int | tirx.IntImm) else str(expr)


def size_in_bytes(buffer: Any) -> int | None:
    sizes = [size for size in _shape(buffer) if isinstance(size, int)]
    dtype = tvm.DataType(str(buffer.dtype))
    return -(-math.prod(sizes) * dtype.bits * dtype.lanes // 8) if len(sizes) == len(buffer.shape) else None


def _shape(buffer: Any) -> tuple[int | str, ...]:
    return tuple(constant(size) for size in buffer.shape)


def _tile_buffer(buffer: Any, runtime: str, operations: list[_Operation]) -> TileBuffer:
    scope = str(buffer.scope())
    space = scope_memory(scope, runtime) or (
        "registers" if scope.startswith("local") else scope.partition(".")[0]
    )
    live_lines = _live_lines(buffer.name, operations)
    return TileBuffer(
        buffer.name, space, str(buffer.dtype), _shape(buffer), size_in_bytes(buffer), 1, live_lines
    )


def _is_padded(region: Any) -> bool:
    buffer = getattr(region.args[0], "buffer", None)
    if buffer is None or buffer.scope() != "global":
        return False
    pairs = zip(reversed(_shape(buffer)), map(constant, reversed(region.args[2:])), strict=False)
    return any(
        isinstance(size, int) and isinstance(tile, int) and tile and size % tile for size, tile in pairs
    )


def _is_global_pointer(var: Any) -> bool:
    return str(var.dtype) == "handle" and getattr(var.type_annotation, "storage_scope", "") in ("", "global")


def _live_lines(name: str, operations: list[_Operation]) -> tuple[int, int] | None:
    uses = [op for op in operations if name in (*op.reads, *op.writes)]
    if not uses:
        return None
    lines = [op.line for op in uses]
    if name in uses[0].reads:
        # It is read before it is written, so its value is carried round the loop.
        lines += [line for loop in uses[0].loops for line in loop]
    for use in uses[1:]:
        lines += [loop[1] for loop in use.loops if loop not in uses[0].loops]
    return min(lines), max(lines)


def op_name(node: Any) -> str:
    return str(getattr(node.op, "name", "")) if isinstance(node, tirx.Call) else ""


class _Walk:
    def __init__(self, func: Any, file: str | None) -> None:
        self._file = file
        self._loops: list[list[int]] = []
        self.buffers = {buffer.data: buffer for buffer in func.buffer_map.values()}
        self.pointers = {var for var in func.params if var not in func.buffer_map and _is_global_pointer(var)}
        """Addresses that come as numbers, so that the memory behind them is none of the arguments."""
        self.read: set[Any] = set()
        self.written: set[Any] = set()
        """Those that may be written. A function that is handed an address may only read there."""
        self.stored: set[Any] = set()
        """Those that surely are."""
        self.summed: set[Any] = set()
        """Those that are written atomically."""
        self.operations: dict[tuple[int, str], _Operation] = {}
        self.flops: int | None = 0
        self.pads_a_tile = False
        """Whether a tile reaches past a tensor's end, so that some of `flops` are spent on padding."""

    def parameter(self, var: Any, buffer: Any, is_returned: bool) -> HostParameter:
        if buffer is None:
            return HostParameter(var.name, str(var.dtype), None)
        return HostParameter(
            buffer.name,
            str(buffer.dtype),
            _shape(buffer),
            output=is_returned or buffer.data in self.written,
            stored=is_returned or buffer.data in self.stored,
            read=buffer.data in self.read or buffer.data not in self.written,
            summed=buffer.data in self.summed,
        )

    def visit(self, stmt: Any, repeats: int | None, line: int, parallel_line: int | None) -> None:
        """`repeats` is how often it runs in the whole grid, or `None` if that is decided at run time."""
        file, own_line = span_to_location(get_stmt_span(stmt)) or (None, 0)
        if file == self._file:
            line = own_line
        for buffer in getattr(stmt, "alloc_buffers", ()):
            self.buffers.setdefault(buffer.data, buffer)
        sequential = False
        if isinstance(stmt, tirx.For):
            extent = constant(stmt.extent)
            repeats = repeats * extent if repeats and isinstance(extent, int) else None
            if stmt.kind == tirx.ForKind.PARALLEL:
                parallel_line = line
            sequential = stmt.kind == tirx.ForKind.SERIAL
        elif isinstance(stmt, tirx.IfThenElse | tirx.While):
            repeats = None
            self._accesses(stmt.condition)
        elif isinstance(stmt, tirx.BufferStore):
            self._record(line, "elementwise" if parallel_line else "store", stmt, [(stmt.buffer, _WRITE)])
        elif isinstance(stmt, tirx.Evaluate):
            self._visit_call(stmt, repeats, line)
        elif hasattr(stmt, "value") and isinstance(stmt.value, tirx.PrimExpr):
            self._visit_binding(stmt)
        if sequential:
            self._loops.append([line, line])
        for loop in self._loops:
            loop[1] = max(loop[1], line)
        nested = (getattr(stmt, name, None) for name in ("block", "body", "then_case", "else_case"))
        for child in (*getattr(stmt, "seq", ()), *nested):
            if child is not None:
                self.visit(child, repeats, line, parallel_line)
        if sequential:
            self._loops.pop()

    def _visit_binding(self, stmt: Any) -> None:
        takes_an_address = any(mask & _WRITE for _, mask in self._accesses(stmt.value))
        if hasattr(stmt, "var") and _is_global_pointer(stmt.var) and not takes_an_address:
            self.pointers.add(stmt.var)

    def _visit_call(self, stmt: Any, repeats: int | None, line: int) -> None:
        name, args = op_name(stmt.value), getattr(stmt.value, "args", ())
        self.written.update(self.pointers.intersection(args))
        regions = [arg for arg in args if op_name(arg).endswith(".region")]
        kind = next((kind for kind in _KINDS if kind in name), name.rpartition(".")[2])
        if regions or kind == "atomic":
            self._record(line, kind, stmt, [])
        else:
            self._accesses(stmt)
        self.pads_a_tile |= any(map(_is_padded, regions))
        if kind == "gemm" and len(regions) >= 3:
            # A is M by K and B is K by N, transposed or not, so their sizes and C's multiply to (MNK)².
            sizes = [constant(extent) for region in regions[:3] for extent in region.args[2:]]
            known = [size for size in sizes if isinstance(size, int)]
            if repeats and self.flops is not None and len(known) == len(sizes) and "_sp" not in name:
                self.flops += 2 * repeats * math.isqrt(math.prod(known))
            else:
                self.flops = None

    def _accesses(self, root: Any) -> list[tuple[Any, int]]:
        found: list[tuple[Any, int]] = []
        only_addressed = set()

        def note(node: Any) -> None:
            name = op_name(node)
            if isinstance(node, tirx.BufferLoad):
                found.append((node, _READ))
            elif name.endswith((".region", ".access_ptr", ".address_of")):
                load = node.args[0]
                if isinstance(load, tirx.BufferLoad):
                    mask = {"region": 1, "access_ptr": -1}.get(name.rpartition(".")[2])
                    only_addressed.add(load)
                    found.append((load.buffer, _READ | _WRITE if mask is None else int(node.args[mask])))
            elif isinstance(node, tirx.Var) and node in self.buffers:
                found.append((self.buffers[node], _READ | _WRITE))

        tirx.stmt_functor.post_order_visit(root, note)
        accesses = [(getattr(at, "buffer", at), mask) for at, mask in found if at not in only_addressed]
        self.read.update(buffer.data for buffer, mask in accesses if mask & _READ)
        self.written.update(buffer.data for buffer, mask in accesses if mask & _WRITE)
        self.stored.update(buffer.data for buffer, mask in accesses if mask == _WRITE)
        return accesses

    def _record(self, line: int, kind: str, stmt: Any, stores: list[tuple[Any, int]]) -> None:
        self.written.update(buffer.data for buffer, _ in stores)
        self.stored.update(buffer.data for buffer, _ in stores)
        operation = self.operations.setdefault((line, kind), _Operation(line, kind, list(self._loops)))
        for buffer, mask in self._accesses(stmt) + stores:
            name = self.buffers.get(buffer.data, buffer).name
            if kind == "atomic" and mask & _WRITE:
                for found in (self.read, self.stored, self.summed):
                    found.add(buffer.data)
            for names, bit in ((operation.reads, _READ), (operation.writes, _WRITE)):
                if mask & bit and name not in names:
                    names.append(name)
