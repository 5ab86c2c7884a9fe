"""Quick edits of a file of any length, through a window of its lines."""

from ktui.ui.widgets.editor import QuickEditor

WINDOW_LINES = 1000


class WindowEditor(QuickEditor):
    def __init__(self) -> None:
        super().__init__()
        self._before: list[str] = []
        self._after: list[str] = []

    def _show(self, text: str, row: int) -> None:
        lines = text.split("\n")
        start = max(0, min(row - WINDOW_LINES // 2, len(lines) - WINDOW_LINES))
        self._before, self._after = lines[:start], lines[start + WINDOW_LINES :]
        self.line_number_start = start + 1
        super()._show("\n".join(lines[start : start + WINDOW_LINES]), row - start)

    @property
    def whole_text(self) -> str:
        return "\n".join([*self._before, self.text, *self._after])

    @property
    def line(self) -> int:
        return len(self._before) + self.cursor_location[0] + 1
