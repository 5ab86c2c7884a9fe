"""One phase of one wave's LDS access: its lanes against the banks."""

from ktui.analysis.assembly.phases import Phase
from ktui.model.layout import Banks
from ktui.model.text import Span, plural
from ktui.ui.widgets.cell_grid import Cells
from ktui.workbench.assembly.layouts import runs_text


class BankCells(Cells):
    """Lanes that collide with each other come first, share a colour, and have `!` beside their number."""

    cell_width = 2
    corner = "lane╲bank"
    gutter_width = len(corner) + 1

    def __init__(self, phase: Phase, banks: Banks) -> None:
        self.phase = phase
        self._banks = banks
        colliding = [lane for collision in phase.collisions for lane in collision.lanes]
        self._lanes = list(dict.fromkeys((*colliding, *phase.words)))
        self._groups = {
            bank: number for number, collision in enumerate(phase.collisions) for bank in collision.banks
        }
        self._colliding = set(colliding)
        self.rows, self.columns = len(self._lanes), banks.count

    @property
    def first_cell(self) -> tuple[int, int]:
        """That of the worst collision, or else the first lane's."""
        if self.phase.collisions:
            worst = self.phase.collisions[0]
            return self._lanes.index(worst.lanes[0]), worst.banks[0]
        return 0, self.phase.words[self._lanes[0]][0] % self._banks.count

    def row_label(self, row: int) -> str:
        lane = self._lanes[row]
        return f"! {lane}" if lane in self._colliding else str(lane)

    def column_label(self, column: int) -> str:
        return str(column)

    def _word(self, lane: int, bank: int) -> int | None:
        return next((word for word in self.phase.words[lane] if word % self._banks.count == bank), None)

    def cell(self, row: int, column: int) -> Span:
        if self._word(self._lanes[row], column) is None:
            return "· ", "rule"
        return ("██", f"series-{self._groups[column] % 8}") if column in self._groups else ("○ ", "good")

    def explain(self, row: int, column: int) -> list[Span]:
        lane = self._lanes[row]
        word = self._word(lane, column)
        if word is None:
            return [(f"lane {lane} does not use bank {column}", "muted")]
        place = f"lane {lane}, bank {column}: byte {word * self._banks.bank_bytes}"
        if column not in self._groups:
            return [(place, ""), (" · no other word is wanted from this bank", "muted")]
        collision = self.phase.collisions[self._groups[column]]
        others = [other for other in collision.lanes if other != lane]
        lanes = f"lane{'s' if len(others) > 1 else ''} {runs_text(others)}"
        return [(place, ""), (f" · collides with {lanes}: {plural(collision.turns, 'turn')}", "error")]
