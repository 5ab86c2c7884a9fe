"""A buffer in rows, with the workgroup on each part."""

from ktui.analysis.assembly.memory_map import NOBODY, MemoryMap, Tile, Window
from ktui.model.text import Span, format_bytes, plural
from ktui.ui.widgets.cell_grid import Cells


class MapCells(Cells):
    cell_width = 2
    corner = "row/byte"

    def __init__(self, memory: MemoryMap, pitch: int, cell_bytes: int, cell_rows: int) -> None:
        self.memory = memory
        self.pitch = pitch
        self.cell_bytes = cell_bytes
        self.cell_rows = cell_rows
        self.tile: Tile | None = None
        """The part that has been drawn."""
        self.chosen = NOBODY
        self._first = memory.start // pitch // cell_rows
        self.rows = (memory.end - 1) // pitch // cell_rows - self._first + 1
        self.columns = -(-pitch // cell_bytes)
        self.gutter_width = max(len(self.corner), len(self.row_label(self.rows))) + 1

    def window(self, top: int, left: int, height: int, width: int) -> Window:
        return Window(self.pitch, self.cell_bytes, self.cell_rows, top + self._first, left, height, width)

    def address_at(self, row: int, column: int) -> int:
        return (row + self._first) * self.cell_rows * self.pitch + column * self.cell_bytes

    def locate(self, address: int | None) -> tuple[int, int]:
        row, offset = divmod(self.memory.start if address is None else address, self.pitch)
        return row // self.cell_rows - self._first, offset // self.cell_bytes

    def owner(self, row: int, column: int) -> tuple[int, bool] | None:
        """The workgroup, and whether another overlaps it there. `None` if that is not drawn yet."""
        if self.tile is None:
            return None
        window = self.tile.window
        place = (row + self._first - window.top, column - window.left)
        if not (0 <= place[0] < window.height and 0 <= place[1] < window.width):
            return None
        return int(self.tile.owners[place]), bool(self.tile.overlaps[place])

    def row_label(self, row: int) -> str:
        return str((row + self._first) * self.cell_rows)

    def column_label(self, column: int) -> str:
        return str(column * self.cell_bytes)

    def cell(self, row: int, column: int) -> Span:
        found = self.owner(row, column)
        if found is None or found[0] == NOBODY:
            return "· " if found else "  ", "rule"
        if found[1]:
            return "╳╳", "error reverse"
        x, y, z = self.memory.position(found[0])
        if found[0] == self.chosen:
            return "▓▓", "warning"
        return "▒▒" if (x + y + z) % 2 else "██", "series-0"

    def explain(self, row: int, column: int) -> list[Span]:
        found = self.owner(row, column)
        size = format_bytes(self.cell_bytes) + (f" × {self.cell_rows} rows" if self.cell_rows > 1 else "")
        scale = f"cell {size}, row {format_bytes(self.pitch)}"
        if found is None or self.tile is None:
            return [(f"Drawing… · {scale}", "muted")]
        who = (
            "not touched"
            if found[0] == NOBODY
            else "workgroup ({}, {}, {})".format(*self.memory.position(found[0]))
        )
        seen = f"{self.tile.workgroups:,} of {plural(self.memory.count, 'workgroup')} in view"
        return [
            (f"byte {self.address_at(row, column)}: {who}", ""),
            (" ╳ overlaps another" if found[1] else "", "error"),
            (f" · {scale} · {seen}", "muted"),
            ("" if self.tile.exact else " · approximate: zoom in for the real bytes", "warning"),
        ]
