"""Evaluates the layouts that the compiler has inferred, for every element of each tile."""

import math
from collections.abc import Iterable, Iterator, Mapping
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

    def note(node: Any) -> None:
        if isinstance(node, tvm.tirx.SBlock):
            layouts.update(node.annotations.get("layout_map", {}).items())

    for function in functions:
        tvm.tirx.stmt_functor.post_order_visit(function.body, note)
    for buffer, layout in sorted(layouts.items(), key=lambda pair: str(pair[0].name)):
        sides = layout.get_input_shape()
        is_fixed = all(isinstance(side, tvm.tirx.IntImm) for side in sides)
        is_tile = isinstance(buffer, tvm.tirx.Buffer) and buffer.scope() != "global"
        if is_tile and is_fixed and math.prod(map(int, sides)) <= _MOST_ELEMENTS:
            yield _map_of(str(buffer.name), layout, tuple(map(int, sides)))


def _map_of(name: str, layout: Any, shape: tuple[int, ...]) -> BufferMap:
    is_fragment, count = hasattr(layout, "forward_thread"), math.prod(shape)
    variables = list(layout.get_forward_vars())
    # A replicated fragment has the replica's number as its first variable.
    coordinates = [np.int64(0)] * (len(variables) - len(shape)) + list(
        np.indices(shape).reshape(len(shape), -1)
    )
    formulas = [*layout.get_forward_index(), *([layout.forward_thread] if is_fragment else [])]
    inputs, outputs = translate_formulas(variables, formulas)
    values = [
        np.broadcast_to(_value(one, dict(zip(inputs, coordinates, strict=True))), count) for one in outputs
    ]
    position: Value = np.zeros(count, np.int64)
    for index, side in zip(values, layout.get_output_shape(), strict=False):
        position = position * int(side) + index
    if not is_fragment:
        return BufferMap(name, "shared", shape, tuple(position.tolist()))
    span = getattr(layout, "thread_range", None)
    threads = values[-1] + (0 if span is None else int(span.min))
    return BufferMap(
        name,
        "registers",
        shape,
        tuple(position.tolist()),
        tuple(threads.tolist()),
        int(layout.replicate_size),
    )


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
