"""A simulated buffer as a grid of values, or as a heat map."""

import numpy as np

from ktui.analysis.correctness.playback import BufferState
from ktui.model.simulation import RecordedBuffer
from ktui.model.text import Span
from ktui.ui.widgets.cell_grid import Cells

_SHADES = " ░▒▓█"
_VALUE_WIDTH = 11


class BufferCells(Cells):
    """A change has a mark as well as a colour: `*` after a value, and `'` beside a shade."""

    def __init__(self, buffer: RecordedBuffer, state: BufferState, as_heat: bool) -> None:
        self._buffer = buffer
        self._state = state
        self._as_heat = as_heat
        self.rows, self.columns = state.values.shape
        self.cell_width = 2 if as_heat else _VALUE_WIDTH
        self.corner = ""
        self.gutter_width = max(3, len(self.row_label(self.rows - 1)))
        known = state.values[np.isfinite(state.values) & ~state.unwritten]
        self._largest = float(np.abs(known).max(initial=0))

    def cell(self, row: int, column: int) -> Span:
        value, is_changed = float(self._state.values[row, column]), self._state.changed[row, column]
        if self._state.unwritten[row, column]:
            return "· ".rjust(self.cell_width), "muted"
        if not self._as_heat:
            text = f"{self._text(value, 4)}{'*' if is_changed else ' '}".rjust(self.cell_width)[
                -self.cell_width :
            ]
            return text, "error bold" if not np.isfinite(value) else "warning" if is_changed else ""
        mark = "'" if is_changed else " "
        if not np.isfinite(value):
            return ("N" if np.isnan(value) else "I") + mark, "error bold"
        level = int(np.ceil(abs(value) / self._largest * (len(_SHADES) - 1))) if self._largest else 0
        return _SHADES[level] + mark, "accent" if value < 0 else "warning"

    def row_label(self, row: int) -> str:
        return ",".join(map(str, np.unravel_index(row, self._buffer.shape[:-1] or (1,))))

    def column_label(self, column: int) -> str:
        return str(column)

    def explain(self, row: int, column: int) -> list[Span]:
        index = np.unravel_index(row * self.columns + column, self._buffer.shape or (1,))
        name = f"{self._buffer.name}[{', '.join(map(str, index))}]"
        if self._state.unwritten[row, column]:
            return [(name, "strong"), ("  nothing has written it", "muted")]
        spans = [(f"{name} = {self._text(float(self._state.values[row, column]), 9)}", "strong")]
        if self._state.changed[row, column]:
            spans.append(("  changed by this step", "warning"))
        return [*spans, (f"  {self._buffer.dtype}, largest {self._largest:.4g}", "muted")]

    def _text(self, value: float, digits: int) -> str:
        is_whole = "int" in self._buffer.dtype and len(f"{value:.0f}") < (_VALUE_WIDTH if digits < 9 else 21)
        return f"{value:.0f}" if is_whole else f"{value:.{digits}g}"
