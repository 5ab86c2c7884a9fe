"""Labelled text that wraps to the width of a line view."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from ktui.model.text import Span, one_line
from ktui.ui.widgets.lines import SpanLines, span_width

_NARROWEST = 20


@dataclass(frozen=True)
class Paragraph:
    """`text` hangs beside `lead`."""

    lead: Sequence[Span] = ()
    text: str = ""
    role: str = ""

    def rows(self, width: int) -> list[list[Span]]:
        indent = span_width(self.lead)
        lines = textwrap.wrap(one_line(self.text), max(_NARROWEST, width - indent), break_on_hyphens=False)
        first, *rest = lines or [""]
        return [[*self.lead, (first, self.role)], *([(" " * indent + line, self.role)] for line in rest)]


class Paragraphs(SpanLines):
    def __init__(self, paragraphs: Sequence[Paragraph]) -> None:
        super().__init__()
        self._paragraphs = paragraphs
        self.resize(80)

    def resize(self, width: int) -> None:
        self.rows = [row for paragraph in self._paragraphs for row in paragraph.rows(width)]
