"""Short documents that wrap to the pane, and still scroll, search and copy."""

import textwrap
from collections.abc import Sequence

from ktui.model.text import Span
from ktui.ui.widgets.lines import SpanLines, span_width

Line = Sequence[Span]


class WrappedLines(SpanLines):
    def __init__(self, lines: Sequence[Line]) -> None:
        super().__init__(lines)
        self._lines = lines
        self.origins = list(range(len(lines)))
        """The line that each row is part of."""

    def resize(self, width: int) -> None:
        wrapped = [
            (number, row) for number, line in enumerate(self._lines) for row in _wrap(line, max(width, 20))
        ]
        self.origins = [number for number, _ in wrapped]
        self.rows = [row for _, row in wrapped]


def paragraph(text: str, role: str = "", indent: int = 0) -> Line:
    return [(" " * indent, ""), (text, role)]


def _wrap(line: Line, width: int) -> list[Line]:
    """Only the last span wraps, under its own start."""
    if span_width(line) <= width:
        return [line]
    *lead, (text, role) = line
    indent = span_width(lead)
    if indent > width // 2:
        return [line]
    first, *rest = textwrap.wrap(text, width - indent, break_on_hyphens=False) or [""]
    return [[*lead, (first, role)], *(paragraph(part, role, indent) for part in rest)]
