"""Evaluates the layouts that the compiler has inferred, for every element of each tile."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from tilelang import tvm

from ktui.languages.tilelang.onhost.simulator import ir, maths
from ktui.languages.tilelang.onhost.simulator.numbers import Value
from ktui.languages.tilelang.onhost.simulator.translate import translate_formulas
from ktui.model.simulation import BufferMap

_MOST_ELEMENTS = 1 << 17


def buffer_maps(functions: Iterable[Any]) -> Iterator[BufferMap]:
    """The functions are those that layout inference has just annotated."""
    layouts: dict[Any, Any] = {}
    allocated: list[Any] = []

    def note(node: Any) -> None:
        if isinstance(node, tvm.tirx.SBlock):
            layouts.update(node.annotations.get("layout_map", {}).items())
            allocated.extend(node.alloc_buffers)

    for function in functions:
        tvm.tirx.stmt_functor.post_order_visit(function.body, note)
    tiles = {
        str(buffer.name): (buffer, layout)
        for buffer, layout in (*((one, None) for one in allocated if _is_shared(one)), *layouts.items())
        if isinstance(buffer, tvm.tirx.Buffer) and buffer.scope() != "global"
    }
    for name, (buffer, layout) in sorted(tiles.items()):
        sides = buffer.shape if layout is None else layout.get_input_shape()
        if all(isinstance(side, tvm.tirx.IntImm) for side in sides):
            shape, bits = tuple(map(int, sides)), int(buffer.dtype.bits * buffer.dtype.lanes)
            if 0 < math.prod(shape) <= _MOST_ELEMENTS:
                plain = BufferMap(name, "shared", shape, tuple(range(math.prod(shape))), element_bits=bits)
                yield plain if layout is None else _laid_out(plain, layout)


def _is_shared(buffer: Any) -> bool:
    return buffer.scope() in ("shared", "shared.dyn")


def _laid_out(plain: BufferMap, layout: Any) -> BufferMap:
    is_fragment, shape, count = hasattr(layout, "forward_thread"), plain.shape, len(plain.positions)
    formulas = [*layout.get_forward_index(), *([layout.forward_thread] if is_fragment else [])]
    inputs, outputs = translate_formulas(list(layout.get_forward_vars()), formulas)

    def evaluated(formula: ir.Expr, replica: Value, index: Iterable[Value]) -> Value:
        # A replicated fragment has the replica's number as its first variable.
        coordinates = [*(replica for _ in inputs[len(shape) :]), *index]
        return _value(formula, dict(zip(inputs, coordinates, strict=True)))

    elements = np.indices(shape).reshape(len(shape), -1)
    values = [np.broadcast_to(evaluated(one, np.int64(0), elements), count) for one in outputs]
    position: Value = np.zeros(count, np.int64)
    for index, side in zip(values, layout.get_output_shape(), strict=False):
        position = position * int(side) + index
    placed = replace(plain, positions=tuple(position.tolist()))
    if not is_fragment:
        return placed
    span = getattr(layout, "thread_range", None)
    threads = values[-1] + (0 if span is None else int(span.min))
    holders = np.unique(evaluated(outputs[-1], np.arange(int(layout.replicate_size)), elements[:, 0]))
    replicas = tuple((holders - values[-1][0]).tolist())
    return replace(placed, space="registers", threads=tuple(threads.tolist()), replicas=replicas)


def _value(expr: ir.Expr, variables: Mapping[ir.Expr, Value]) -> Value:
    if isinstance(expr, ir.Const):
        return np.int64(expr.value)
    if isinstance(expr, ir.Var):
        return variables.get(expr, np.int64(0))
    if isinstance(expr, ir.Call) and expr.name in maths.FUNCTIONS:
        return maths.FUNCTIONS[expr.name](*(_value(arg, variables) for arg in expr.args))
    if isinstance(expr, ir.Call) and expr.name == "Cast":
        return _value(expr.args[0], variables)
    raise ir.UnmodelledError("a layout that is not a formula of its indices")
