"""What changed between two binaries."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Literal

from ktui.model.errors import KtuiError
from ktui.model.location import Place
from ktui.model.task import Task
from ktui.model.text import Span, plain_text
from ktui.ui.panes.binary.parts import instruction_spans
from ktui.ui.panes.binary.summary import keep_end
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import LineSource
from ktui.workbench.binary.diffing import BinaryDiff, DiffLine, diff_lines
from ktui.workbench.binary.files import BinaryFile

Fetch = Callable[[Task], BinaryFile]
Side = Literal["before", "after"]

_PATH_ROWS = 2


class _DiffLines(LineSource):
    def __init__(self, lines: list[DiffLine]) -> None:
        self.lines = lines
        self._width = 0

    def resize(self, width: int) -> None:
        self._width = width

    def __len__(self) -> int:
        return len(self.lines)

    def spans(self, row: int) -> Sequence[Span]:
        line = self.lines[row]
        if row < _PATH_ROWS:
            ((text, role),) = line.spans
            return [(text[:2] + keep_end(text[2:], self._width - 2), role)]
        shown = line.step and (line.step[1] or line.step[0])
        return [line.spans[0], *instruction_spans(shown)] if shown else line.spans

    def text(self, row: int) -> str:
        return plain_text(self.lines[row].spans)

    def row_role(self, row: int) -> str:
        step = self.lines[row].step
        return "" if step is None or all(step) else "added" if step[1] else "removed"


class DiffView(LineView):
    scope: ClassVar[str] = "binary_diff"

    def __init__(self) -> None:
        super().__init__()
        self._changes: list[int] = []
        self._lines: list[DiffLine] = []
        self._names = ("", "")
        self._own: Side = "after"

    @property
    def place(self) -> tuple[str, Place]:
        """The target and the instruction of the row under the cursor, on the pane's own side."""
        change = next((line.change for line in self._lines[self.cursor :] if line.change), None)
        if change is None or not change.functions:
            raise KtuiError("Only a change in a function that both sides have leads to the disassembly.")
        side = int(self._own == "after")
        below, above = self._lines[self.cursor :], self._lines[: self.cursor][::-1]
        steps = (line.step[side] for line in (*below, *above) if line.step and line.change is change)
        function, found = change.functions[side], next(filter(None, steps), None)
        return change.target, Place(
            kernel=function.name, address=found.address - function.address if found else 0
        )

    def title(self, width: int) -> str:
        before, after = self._names
        if before == after:
            return f"changes in {keep_end(after, width - len('changes in '))}"
        before = keep_end(before, max(width // 2, width - len(after)) - len(" → "))
        return f"{before} → {keep_end(after, width - len(before) - len(' → '))}"

    def show_diff(self, diff: BinaryDiff, readable: Mapping[str, str], own: Side) -> None:
        self._lines, self._own = list(diff_lines(diff, readable)), own
        self._names = (diff.before.name, diff.after.name)
        source = _DiffLines(self._lines)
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
