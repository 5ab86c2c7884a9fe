"""The CSV files of AMD's profilers, whose columns are found by title."""

import operator
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from ktui.formats.spreadsheet import StreamedTable
from ktui.model.errors import InputError
from ktui.model.report import CUT_ROW

_ROUNDED_TIME = re.compile(r"\d(?:[.,]\d{0,11})?[eE]\+?\d\d")
_EXACT_TIME = re.compile(r"\d\.\d{12,20}[eE]\+?1[0-8]|\d{13,18}\.\d{3,9}")
_SPELLED_TIME = re.compile(r"(\d{1,3}(?:[\s.,'’]\d{3}){4,5}|\d{13,19})(?:[.,]\d{1,2})?")
ROUNDED_TIMES = "A spreadsheet has rounded the timestamps, as to 8.1097E+14, so times and rates are unknown."


class Table(StreamedTable):
    def __init__(self, path: Path, header: re.Pattern[str]) -> None:
        super().__init__(path, header)
        self.name = path.name
        if not self.titles:
            raise InputError(f"{path.name} lacks the columns that its name promises, or is empty.")
        self._places = {title.lower(): place for place, title in reversed(list(enumerate(self.titles)))}
        self.has_rounded_times = False

    @property
    def loss(self) -> str:
        return CUT_ROW.replace("The file", self.name) if self.is_cut else ""

    def place(self, titles: str) -> int | None:
        """Versions rename columns, so `a|b` stands for the first of the two that the table has."""
        found = (self._places.get(title.lower()) for title in titles.split("|"))
        return next((place for place in found if place is not None), None)

    def select(self, *titles: str) -> Iterator[tuple[str, ...]]:
        """Yields those cells of each row, of which there must be several. A missing column is empty."""
        pick = operator.itemgetter(*(-1 if (at := self.place(title)) is None else at for title in titles))
        for row in self:
            row.append("")
            yield pick(row)

    def whole(self, cell: str) -> int | None:
        if cell.isdecimal() and len(cell) < 19:
            return int(cell)
        value = self.number(cell)
        return round(value) if value is not None and 0 <= value < 2**62 else None

    def time(self, cell: str) -> int | None:
        """Nanoseconds since a machine started have more digits than a float, or a spreadsheet, keeps."""
        if cell.isdecimal() and len(cell) < 20:
            return int(cell)
        if _ROUNDED_TIME.fullmatch(cell.strip()):
            self.has_rounded_times = True
            return None
        if _EXACT_TIME.fullmatch(cell.strip()):
            return round(Decimal(cell.strip()))
        if spelled := _SPELLED_TIME.fullmatch(cell.strip()):
            return int(re.sub(r"\D", "", spelled[1]))
        return self.whole(cell)
