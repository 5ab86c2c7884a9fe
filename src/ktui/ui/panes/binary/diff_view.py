"""What changed between two binaries."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from ktui.model.errors import KtuiError
from ktui.model.text import Span
from ktui.ui.panes.binary.parts import instruction_spans
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import LineSource
from ktui.workbench.binary.diffing import BinaryDiff, DiffLine, diff_lines


class _DiffLines(LineSource):
    def __init__(self, lines: list[DiffLine]) -> None:
        self.lines = lines

    def __len__(self) -> int:
        return len(self.lines)

    def spans(self, row: int) -> Sequence[Span]:
        line = self.lines[row]
        shown = line.step and (line.step[1] or line.step[0])
        return [line.spans[0], *instruction_spans(shown)] if shown else line.spans

    def row_role(self, row: int) -> str:
        step = self.lines[row].step
        return "" if step is None or all(step) else "added" if step[1] else "removed"


class DiffView(LineView):
    scope: ClassVar[str] = "binary_diff"

    def __init__(self) -> None:
        super().__init__()
        self._changes: list[int] = []

    def show_diff(self, diff: BinaryDiff, readable: Mapping[str, str]) -> None:
        source = _DiffLines(list(diff_lines(diff, readable)))
        edited = [bool(source.row_role(row)) for row in range(len(source))]
        self._changes = [
            row
            for row, line in enumerate(source.lines)
            if (edited[row] and not edited[row - 1]) or (line.change and not line.change.hunks)
        ]
        self.show(source)

    def action_next(self) -> None:
        if self.pattern:
            super().action_next()
        else:
            self._go_to_change([row for row in self._changes if row > self.cursor] + self._changes)

    def action_previous(self) -> None:
        if self.pattern:
            super().action_previous()
        else:
            self._go_to_change((self._changes + [row for row in self._changes if row < self.cursor])[::-1])

    def _go_to_change(self, rows: list[int]) -> None:
        if not rows:
            raise KtuiError("Nothing changed.")
        self.go_to(rows[0], by_user=True)
