"""Text that wraps to its view, and still scrolls, searches and copies."""

import re
from collections.abc import Sequence

from rich.cells import cell_len, chop_cells

from ktui.model.text import Span, one_line
from ktui.ui.widgets.lines import LINE_LIMIT, SpanLines, span_width

Line = Sequence[Span]

_NARROWEST = 20
_WORD = re.compile(r" *[^ ]+")


def paragraph(text: str, role: str = "", indent: int = 0) -> Line:
    return [(" " * indent, ""), (text, role)]


def wrap(spans: Line, width: int, lead: Line = (), under: Line | None = None) -> list[list[Span]]:
    """Rows that break between words, and inside only a word that no row could hold.

    `lead` starts the first row. `under` starts the others, by default as blank as `lead` is wide.
    """
    indent = span_width(lead)
    room = max(_NARROWEST, width - indent)
    if span_width(spans) <= room:
        return [[*lead, *spans]]
    rows, used, gap = [list(lead)], 0, ""
    for text, roles in spans:
        text = gap + one_line(text[:LINE_LIMIT])
        gap = text[len(text.rstrip(" ")) :]
        for word in _WORD.findall(text.rstrip(" ")):
            is_too_wide = used + cell_len(word) > room
            for piece in chop_cells(word.lstrip(" "), room) if is_too_wide else [word]:
                if is_too_wide and used:
                    rows.append([(" " * indent, "")] if under is None else list(under))
                    used = 0
                rows[-1].append((piece, roles))
                used += cell_len(piece)
    return rows


def hang(line: Line, width: int) -> list[list[Span]]:
    """The last span wraps under its own start, unless that leaves it less than half the width."""
    if len(line) < 2 or span_width(line[:-1]) > width // 2:
        return wrap(line, width)
    *lead, (text, role) = line
    words = text.lstrip(" ")
    return wrap([(words, role)], width, [*lead, (text.removesuffix(words), role)])


class WrappedLines(SpanLines):
    def __init__(self, lines: Sequence[Line]) -> None:
        super().__init__(lines)
        self._lines = lines
        self._width = 0
        self.origins = list(range(len(lines)))
        """The line that each row is part of."""

    @classmethod
    def of_text(cls, *texts: Span) -> "WrappedLines":
        """Each text may have several lines."""
        return cls([[(line, role)] for text, role in texts for line in text.split("\n")])

    def resize(self, width: int) -> None:
        # A view has no width until it is first laid out.
        if width != self._width and width > 1:
            self._width = width
            wrapped = [(number, row) for number, line in enumerate(self._lines) for row in hang(line, width)]
            self.origins = [number for number, _ in wrapped]
            self.rows = [row for _, row in wrapped]
