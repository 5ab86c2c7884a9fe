"""Gives lowered statements back the lines that the compiler has lost, by the buffers that they touch."""

from collections import defaultdict
from collections.abc import Iterator

from ktui.languages.tilelang.onhost.simulator import ir
from ktui.languages.tilelang.onhost.simulator.flow import Flow

Use = tuple[str, str]
"""A buffer's name, and what is done with it."""


def restore_lines(lowered: Flow, written: Flow) -> None:
    """A statement that has lost its line has that of a loop or branch around it, which comes earlier."""
    lines: dict[Use, set[int]] = defaultdict(set)
    for stmt in ir.statements(written.program.body):
        for use in _uses(written, stmt):
            lines[use].add(stmt.line)
    for stmt in ir.statements(lowered.program.body):
        known = {line for use in _uses(lowered, stmt) for line in lines.get(use, ())}
        stmt.line = min((line for line in known if line >= stmt.line), default=stmt.line)


def _uses(flow: Flow, stmt: ir.Stmt) -> Iterator[Use]:
    if not isinstance(stmt, ir.Store | ir.Evaluate):
        return
    stored = flow.written_by((stmt,))
    for part in ir.nodes(*ir.operands(stmt)):
        if isinstance(part, ir.Load | ir.Region) and "barrier" in part.buffer.scope:
            yield part.buffer.data.name, stmt.call.name if isinstance(stmt, ir.Evaluate) else ""
        elif isinstance(part, ir.Load | ir.Region) and part.buffer.scope.startswith("shared"):
            yield part.buffer.data.name, "write" if part.buffer.data in stored else "read"
        elif isinstance(part, ir.Var) and part.dtype == "handle":
            yield part.name, "write" if part in stored else "read"
