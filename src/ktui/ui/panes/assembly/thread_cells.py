"""The bytes that one workgroup touches, with the thread on each."""

from collections.abc import Callable, Mapping

from ktui.analysis.assembly.footprint import Touch, touches
from ktui.model.layout import Access
from ktui.model.text import Span, plural
from ktui.ui.widgets.cell_grid import Cells

LABELS: Mapping[str, Callable[[Touch], str]] = {
    "thread": lambda touch: str(touch.thread),
    "wave": lambda touch: str(touch.wave),
    "address": lambda touch: str(touch.address),
    "register": lambda touch: touch.register or "-",
}
_LISTED = 6


class ThreadCells(Cells):
    """Rows that no thread touches are left out. `!` marks a bank conflict, and `+` several threads."""

    def __init__(self, access: Access, cell_bytes: int, pitch: int, label: str, wave: str = "wave") -> None:
        """`wave` is the word for the threads that run together."""
        self._wave = wave
        self.cell_bytes = cell_bytes
        self.pitch = pitch
        self._access = access
        self._label = LABELS[label]
        self._touches: dict[tuple[int, int], list[Touch]] = {}
        for touch in touches(access):
            end = touch.address + touch.size
            places = (divmod(address, pitch) for address in (*range(touch.address, end, cell_bytes), end - 1))
            for cell in {(row, offset // cell_bytes) for row, offset in places}:
                self._touches.setdefault(cell, []).append(touch)
        self._rows = sorted({row for row, _ in self._touches})
        banks = access.banks
        self._by_bank = banks is not None and pitch % (banks.count * banks.bank_bytes) == 0
        self.rows, self.columns = len(self._rows), -(-pitch // cell_bytes)
        self.cell_width = max(2, *(len(self._label(cell[0])) for cell in self._touches.values())) + 1
        self.corner = "bank" if self._by_bank else "+byte"
        self.gutter_width = (
            max(len(self.corner), *(len(self.row_label(row)) for row in (0, self.rows - 1))) + 1
        )

    def address_at(self, row: int, column: int) -> int:
        return self._rows[row] * self.pitch + column * self.cell_bytes

    def locate(self, address: int | None) -> tuple[int, int]:
        """The cell of an address, or the first one that is touched."""
        row, offset = divmod(address or 0, self.pitch)
        if address is None or row not in self._rows:
            return 0, min(self._touches)[1]
        return self._rows.index(row), offset // self.cell_bytes

    def row_label(self, row: int) -> str:
        return str(self._rows[row] * self.pitch)

    def column_label(self, column: int) -> str:
        banks, offset = self._access.banks, column * self.cell_bytes
        return str(offset // banks.bank_bytes % banks.count if banks and self._by_bank else offset)

    def cell(self, row: int, column: int) -> Span:
        here = self._touches.get((self._rows[row], column))
        if here is None:
            return "· ".rjust(self.cell_width), "rule"
        conflicts, shared = any(touch.ways > 1 for touch in here), len({touch.thread for touch in here}) > 1
        text = self._label(here[0]) + ("!" if conflicts else "+" if shared else " ")
        return text.rjust(self.cell_width), "error" if conflicts else f"series-{here[0].wave % 8}"

    def explain(self, row: int, column: int) -> list[Span]:
        address, banks = self.address_at(row, column), self._access.banks
        place = f"byte {address}" + (f", bank {address // banks.bank_bytes % banks.count}" if banks else "")
        here = self._touches.get((self._rows[row], column))
        if here is None:
            return [(f"{place}: not touched", "muted")]
        threads, ways = sorted({touch.thread for touch in here}), max(touch.ways for touch in here)
        listed = ", ".join(map(str, threads[:_LISTED])) + ("…" if len(threads) > _LISTED else "")
        who = f"thread {listed}" if len(threads) == 1 else f"{plural(len(threads), 'thread')} ({listed})"
        waves = ",".join(map(str, sorted({touch.wave for touch in here})))
        registers = " ".join(list(dict.fromkeys(touch.register for touch in here))[:4])
        text = f"{place}: {who}, {self._wave} {waves}" + (f", {registers}" if registers else "")
        return [(text, ""), (f" ! its bank takes {ways} turns" if ways > 1 else "", "error")]
