"""Watches as rows: each value's lanes in as many columns as fit."""

from collections.abc import Mapping, Sequence

from ktui.analysis.debug.values import format_bits
from ktui.model.debug import Format, Reading, Watch, WatchResult, Wave
from ktui.model.text import Span
from ktui.ui.widgets.lines import LineSource

_LABEL_COLUMNS = 6


def shown_format(watch: Watch, result: WatchResult | None) -> Format:
    return watch.format or (result.readings[0].value.natural if result and result.readings else "hex")


class WatchLines(LineSource):
    def __init__(
        self,
        watches: Sequence[Watch],
        results: Mapping[str, WatchResult],
        wave: Wave | None,
        heading: list[Span],
    ) -> None:
        self._watches = watches
        self._results = results
        self._active = wave.active if wave else None
        self._heading = heading
        self._rows: list[tuple[Watch, list[Span]]] = []
        self._width = 0

    def __len__(self) -> int:
        return len(self._rows)

    def watch_at(self, row: int) -> Watch | None:
        return self._rows[row][0] if row < len(self._rows) else None

    def row_of(self, expression: str) -> int:
        return next((row for row, (watch, _) in enumerate(self._rows) if watch.expression == expression), 0)

    def header(self) -> Sequence[Span]:
        return self._heading

    def spans(self, row: int) -> Sequence[Span]:
        return self._rows[row][1]

    def resize(self, width: int) -> None:
        if width != self._width:
            self._width = width
            self._rows = [(watch, row) for watch in self._watches for row in self._lay_out(watch)]

    def _lay_out(self, watch: Watch) -> list[list[Span]]:
        result = self._results.get(watch.expression)
        title: list[Span] = [(watch.expression, "strong")]
        if result is None or result.error:
            return [[*title, (f"  {result.error}", "error") if result else ("  not read", "muted")]]
        shown_as = shown_format(watch, result)
        if result.readings[0].value.bits:
            title.append((f" {shown_as}", "muted"))
        rows = [title]
        for reading in result.readings:
            name: list[Span] = [(f"  {reading.name}", "register")] if reading.name != watch.expression else []
            cells = self._cells(reading, shown_as)
            if name and len(result.readings) > 1:
                rows.append([])
            rows[-1] += name
            if len(cells) == 1:
                everywhere: Span = (" in every lane" if reading.value.per_lane else "", "muted")
                rows[-1] += [(" = ", "muted"), cells[0], everywhere]
            else:
                rows += self._grid(cells)
        return rows

    def _cells(self, reading: Reading, shown_as: Format) -> list[Span]:
        """A changed value ends in a star, and an inactive lane's is in brackets."""
        value = reading.value
        texts = [format_bits(bits, value.size, shown_as) for bits in value.bits] or [value.text]
        cells: list[Span] = []
        for index, text in enumerate(texts):
            is_idle = (
                value.per_lane and len(texts) > 1 and self._active is not None and index not in self._active
            )
            text, role = (f"({text})", "muted") if is_idle else (text, "")
            cells.append((f"{text}*", "warning bold") if index in reading.changed else (f"{text} ", role))
        return cells

    def _grid(self, cells: Sequence[Span]) -> list[list[Span]]:
        width = max(len(text) for text, _ in cells) + 1
        fitting = max(1, (self._width - _LABEL_COLUMNS) // width)
        # A power of two keeps each lane's column easy to work out.
        columns = 1 << (fitting.bit_length() - 1)
        return [
            [
                (f"{start:>{_LABEL_COLUMNS - 2}} │", "muted"),
                *((text.rjust(width), role) for text, role in cells[start : start + columns]),
            ]
            for start in range(0, len(cells), columns)
        ]
