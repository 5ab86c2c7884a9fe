"""Reads CSV as tools write it and as spreadsheets save it again."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable

from ktui.model.errors import InputError

ROW_LIMIT = 2_000_000
_FIELD_LIMIT = 2**24
_DELIMITERS = ",;\t"
_VOTING_CELLS = 20_000
_LARGEST = 1e100
"""No measurement is larger, and sums and products of smaller ones stay finite."""
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
# Three digits after a mark could be either a fraction or a group of thousands.
_FRACTION = r"[-+]?(?:[\d{group}]*\d{mark}(?:\d{{1,2}}|\d{{4,}})|(?:0|\d{{4,}}){mark}\d+)(?:[eE][-+]?\d+)?%?"
_POINT_FRACTION = re.compile(_FRACTION.format(group=",", mark=r"\."))
_COMMA_FRACTION = re.compile(_FRACTION.format(group=".", mark=","))

NumberReader = Callable[[str], float | None]


def read_rows(text: str, header: re.Pattern[str]) -> list[list[str]]:
    """The rows from the first line that `header` matches, without blank ones. Cells are stripped."""
    start = header.search(text)
    if start is None:
        return []
    text = text[text.rfind("\n", 0, start.start()) + 1 :].replace("\0", "")
    first = text.partition("\n")[0]
    csv.field_size_limit(max(csv.field_size_limit(), _FIELD_LIMIT))
    reader = csv.reader(io.StringIO(text), delimiter=max(_DELIMITERS, key=first.count))
    try:
        rows = [[cell.strip() for cell in row] for row in itertools.islice(reader, ROW_LIMIT + 1)]
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} of the table is not valid CSV: {error}.") from error
    if len(rows) > ROW_LIMIT:
        raise InputError(f"The table has more than the limit of {ROW_LIMIT:,} rows.")
    return [row for row in rows if any(row)]


def plain_width(cell: str) -> str:
    """East Asian keyboards type full-width digits and marks, and word processors a true minus."""
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")


def number_reader(cells: Iterable[str]) -> NumberReader:
    """Tells from the cells whether the decimal mark is a point or a comma."""
    ungrouped = str.maketrans(dict.fromkeys(" '’%", ""))
    voting = itertools.islice(filter(None, cells), _VOTING_CELLS)
    sample = [plain_width(cell).translate(ungrouped) for cell in voting]
    commas, points = (sum(map(bool, map(p.fullmatch, sample))) for p in (_COMMA_FRACTION, _POINT_FRACTION))
    marks = {".": "", ",": "."} if commas > points else {",": ""}
    table = ungrouped | str.maketrans(marks)

    def read(cell: str) -> float | None:
        plain = plain_width(cell).translate(table)
        value = float(plain) if _NUMBER.fullmatch(plain) else math.nan
        return value if abs(value) < _LARGEST else None

    return read
