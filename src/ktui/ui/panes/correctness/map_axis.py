"""One direction of the error map: how elements fall into cells, and where the tile grid runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

Cell = tuple[int, int]
"""Its first element, and the one after its last."""


@dataclass(frozen=True)
class Axis:
    length: int
    tile: int | None = None
    period: int | None = None
    """Where several of the output's axes are stacked, tiles start afresh after this many elements."""
    scale: int = 1
    """Elements in a cell."""

    @property
    def ruled(self) -> bool:
        """Whether a tile is at least two cells, which leaves room for a line between tiles."""
        return self.tile is not None and self.tile >= 2 * self.scale

    def cell(self, position: int) -> Cell:
        low, high = self._tile_at(position) if self.ruled else (0, self.length)
        start = low + (position - low) // self.scale * self.scale
        return start, min(start + self.scale, high)

    def slots(self, origin: int, room: int) -> list[Cell | None]:
        """`None` is a line of the grid."""
        return list(islice(self._walk(origin), room))

    def fits(self, room: int) -> bool:
        return len(self.slots(0, room + 1)) <= room

    def step(self, position: int, cells: int) -> int:
        for _ in range(abs(cells)):
            start, end = self.cell(position)
            position = self.cell(min(end, self.length - 1) if cells > 0 else max(start - 1, 0))[0]
        return position

    def origin_showing(self, position: int, origin: int, room: int) -> int:
        """`origin` if the position is in view from there, else one that centres it."""
        if self.fits(room):
            return 0
        if any(slot and slot[0] <= position < slot[1] for slot in self.slots(origin, room)):
            return origin
        return self.step(position, -(room // 3))

    def _tile_at(self, position: int) -> Cell:
        period, tile = self.period or self.length, self.tile or self.length
        base = position // period * period
        start = base + (position - base) // tile * tile
        return start, min(start + tile, base + period, self.length)

    def _walk(self, position: int) -> Iterator[Cell | None]:
        while position < self.length:
            cell = self.cell(position)
            yield cell
            position = cell[1]
            if self.ruled and position < self.length and self._tile_at(position)[0] == position:
                yield None
