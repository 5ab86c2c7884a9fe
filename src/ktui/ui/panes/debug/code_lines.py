"""Source and instructions, with the current place and the breakpoints in the gutter."""

import posixpath
from collections.abc import Sequence

from ktui.model.debug import Breakpoint, DebugState, Frame
from ktui.model.text import Span
from ktui.ui.widgets import highlight
from ktui.ui.widgets.lines import LineSource, TextLines

_LANGUAGES = {".s": "assembly", ".asm": "assembly", ".inc": "assembly", ".py": "python"}


def describe_frame(frame: Frame) -> str:
    if frame.file and frame.line:
        return f"{frame.function} at {posixpath.basename(frame.file)}:{frame.line}"
    return frame.function + (f" at {frame.address:#x}" if frame.address is not None else "")


class CodeLines(LineSource):
    """Rows that a breakpoint can be put on."""

    def __init__(self, rows: TextLines, locations: Sequence[str], current: int | None) -> None:
        self._rows = rows
        self.locations = locations
        """How the debugger names each row."""
        self.current = current
        self.breakpoints: dict[int, Breakpoint] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def spans(self, row: int) -> Sequence[Span]:
        return self._rows.spans(row)

    def gutter(self, row: int) -> Sequence[Span]:
        marks = [
            ("●" if row in self.breakpoints else " ", "error"),
            ("→" if row == self.current else " ", "warning bold"),
        ]
        return [*marks, *self._rows.gutter(row)]

    def row_role(self, row: int) -> str:
        return "bold" if row == self.current else ""


def source_lines(path: str, text: str, state: DebugState) -> CodeLines:
    language = _LANGUAGES.get(posixpath.splitext(path)[1].lower(), "c")
    rows = TextLines(text, highlight.for_language(language))
    here = next((frame.line for frame in state.stack[state.level :] if frame.file == path), None)
    lines = CodeLines(rows, [f"{path}:{row + 1}" for row in range(len(rows))], here and here - 1)
    for point in state.breakpoints:
        lines.breakpoints |= {
            place.line - 1: point for place in point.places if place.file == path and place.line
        }
        if not point.places and point.location in lines.locations:
            lines.breakpoints[lines.locations.index(point.location)] = point
    return lines


def instruction_lines(state: DebugState) -> CodeLines:
    rows = {address: row for row, (address, _) in enumerate(state.instructions)}
    text = "\n".join(f"{address:#x}  {instruction}" for address, instruction in state.instructions)
    listing = TextLines(text, highlight.assembly, numbered=False)
    here = rows.get(state.frame.address or 0) if state.frame else None
    lines = CodeLines(listing, [f"*{address:#x}" for address, _ in state.instructions], here)
    for point in state.breakpoints:
        lines.breakpoints |= {rows[place.address]: point for place in point.places if place.address in rows}
    return lines
