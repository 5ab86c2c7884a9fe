"""Reports each compiler pass as it runs, with the Python line behind each row of IR."""

import re
import time
from collections.abc import Callable
from typing import Any

from tilelang import tvm
from tilelang.instrumentation import PassEventObserver, PassInstrumentationTool, StackedPassInstrument
from tilelang.ir import get_stmt_span, span_to_location

tirx = tvm.tirx

LIBRARY_LINE = 0
"""Stands for a line inside one of TileLang's own macros."""

# Annotating any other statement changes how the printer nests it.
_ANNOTATED = (tirx.Evaluate, tirx.BufferStore, tirx.For, tirx.IfThenElse)
_BOUNDS_CHECK = "LegalizeSafeMemoryAccess"
_MARK = "ktui-line-"
_ANNOTATION = re.compile(rf"\s*# {_MARK}(\d+)$")
_LINE_DIRECTIVE = re.compile(r'#line (\d+) "(.*)"')


class PassTracer(PassEventObserver):  # type: ignore[misc]
    """Prints inside the callbacks, because some passes change a module in place."""

    def __init__(self, emit: Callable[..., None], file: str | None, snapshots: bool) -> None:
        self._emit = emit
        self._file = file
        self._snapshots = snapshots
        self._functions: dict[str, Any] = {}
        self.running: str | None = None
        self.stopped = False
        self.bounds_checked: list[Any] = []
        """The functions as the pass that warns of accesses out of bounds got them."""

    def tool(self) -> Any:
        tracer = self

        class Tool(PassInstrumentationTool):  # type: ignore[misc]
            def create_pass_instrument(self) -> Any:
                return StackedPassInstrument(tracer, capture_nested=False)

        return Tool()

    def pass_started(self, mod: Any, event: Any) -> float:
        if not self.stopped:
            self.running = _short_name(event.name)
            if self.running == _BOUNDS_CHECK:
                self.bounds_checked = [
                    one for one in mod.functions.values() if isinstance(one, tirx.PrimFunc)
                ]
            # Sent first: a pass that aborts the process leaves nothing else.
            self._emit("pass_started", name=self.running, snapshot=self._snapshot(mod))
        return time.perf_counter()

    def pass_finished(self, mod: Any, event: Any, state: float) -> None:
        seconds = time.perf_counter() - state
        if not self.stopped:
            self.running = None
            self._emit("pass_finished", seconds=seconds, snapshot=self._snapshot(mod))

    def _snapshot(self, mod: Any) -> dict[str, Any] | None:
        """`None` when nothing changed since the last one."""
        if not self._snapshots:
            return None
        functions = {var.name_hint: function for var, function in mod.functions.items()}
        last, self._functions = self._functions, functions
        if last.keys() == functions.keys() and all(functions[name].same_as(last[name]) for name in last):
            return None
        labels = {}

        def label(node: Any) -> bool:
            if isinstance(node, _ANNOTATED) and (location := span_to_location(get_stmt_span(node))):
                labels[node] = f"{_MARK}{location[1] if location[0] == self._file else LIBRARY_LINE}"
            return isinstance(node, tirx.Stmt)

        for function in functions.values():
            if isinstance(function, tirx.PrimFunc):
                tirx.stmt_functor.pre_order_visit(function.body, label)
        return _strip_annotations(mod.script(obj_to_annotate=labels))


def _short_name(name: str) -> str:
    return name.rpartition(".")[2]


def _strip_annotations(annotated: str) -> dict[str, Any]:
    rows: list[str] = []
    lines: dict[int, int] = {}
    for row in annotated.split("\n"):
        if _MARK in row and (match := _ANNOTATION.search(row)):
            lines[len(rows)] = int(match[1])
            row = row[: match.start()]
            if not row:
                continue
        rows.append(row)
    return {"text": "\n".join(rows), "lines": list(lines.items())}


def strip_line_directives(source: str, file: str | None, def_line: int | None) -> tuple[str, dict[int, int]]:
    """A statement with no line of its own is given the function's, which says nothing."""
    rows: list[str] = []
    lines: dict[int, int] = {}
    for row in source.split("\n"):
        if not (match := _LINE_DIRECTIVE.fullmatch(row)):
            rows.append(row)
        elif match[2] != file:
            lines[len(rows)] = LIBRARY_LINE
        elif int(match[1]) != def_line:
            lines[len(rows)] = int(match[1])
    return "\n".join(rows), lines
