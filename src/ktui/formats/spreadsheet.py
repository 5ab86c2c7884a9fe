"""Reads CSV as tools write it and as spreadsheets save it again."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ktui.model.errors import InputError
from ktui.model.text import format_bytes
from ktui.storage.decoding import encoding_of

ROW_LIMIT = 2_000_000
STREAMED_SIZE_LIMIT = 16 * 2**30
_SAMPLED_BYTES = 2**18
_LONGEST_NUMBER = 40
_FIELD_LIMIT = 2**24
_DELIMITERS = ",;\t"
_VOTING_CELLS = 20_000
_LARGEST = 1e100
"""No measurement is larger, and sums and products of smaller ones stay finite."""
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
# Three digits after the only mark could be a fraction or a group of thousands. Other numbers say which.
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
_GROUPED = re.compile(r"[-+]?\d{1,3}([.,])(?:\d{2,3}\1)*\d{3}(?:(?!\1)[.,]\d*)?", re.ASCII)
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?", re.ASCII)
_UNSPACED = str.maketrans(dict.fromkeys(" '’%", ""))
_OTHER_MARK = {".": ",", ",": "."}

NumberReader = Callable[[str], float | None]


def find_separator(text: str, header: re.Pattern[str]) -> str:
    """Returns what divides the cells of the first line that `header` matches."""
    start = header.search(text)
    first = _from_line_of(text, start.start(), 2**20).partition("\n")[0] if start else ""
    return max(_DELIMITERS, key=first.count)


def _from_line_of(text: str, position: int, length: int) -> str:
    return text[text.rfind("\n", 0, position) + 1 : position + length]


def read_rows(text: str, header: re.Pattern[str]) -> list[list[str]]:
    """The rows from the first line that `header` matches, without blank ones. Cells are stripped."""
    start = header.search(text)
    if start is None:
        return []
    csv.field_size_limit(max(csv.field_size_limit(), _FIELD_LIMIT))
    table = io.StringIO(_from_line_of(text, start.start(), len(text)).replace("\0", ""))
    reader = csv.reader(table, delimiter=find_separator(text, header))
    try:
        rows = [[cell.strip() for cell in row] for row in itertools.islice(reader, ROW_LIMIT + 1)]
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} of the table is not valid CSV: {error}.") from error
    if len(rows) > ROW_LIMIT:
        raise InputError(f"The table has more than the limit of {ROW_LIMIT:,} rows.")
    return [row for row in rows if any(row)]


class StreamedTable:
    """A table that is too long to hold, read a row at a time."""

    def __init__(self, path: Path, header: re.Pattern[str]) -> None:
        self._path, self._header = path, header
        self.is_cut = False
        """Whether the file ends inside a row, which is left out. It is known once all rows are read."""
        try:
            if path.stat().st_size > STREAMED_SIZE_LIMIT:
                raise InputError(
                    f"{path.name} is larger than the limit of {format_bytes(STREAMED_SIZE_LIMIT)}."
                )
            with path.open("rb") as file:
                head = file.read(_SAMPLED_BYTES)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        self._encoding = encoding_of(head)
        text = head.decode(self._encoding, errors="replace").removeprefix("\ufeff").replace("\r", "\n")
        self._separator = find_separator(text, header)
        self.titles, *sample = read_rows(text, header) or [[]]
        cells = (cell for row in sample[:-1] or sample for cell in row if len(cell) < _LONGEST_NUMBER)
        self.number = number_reader(cells, self._separator)

    def __iter__(self) -> Iterator[list[str]]:
        """Yields the rows that have every column, with their cells unstripped."""
        width, title = len(self.titles), self.titles[:1]
        with self._path.open(encoding=self._encoding, errors="replace") as file:
            last_line = ""

            def lines() -> Iterator[str]:
                nonlocal last_line
                for line in file:
                    last_line = line
                    yield line

            next((line for line in file if self._header.search(line.removeprefix("\ufeff"))), None)
            reader = csv.reader(lines(), delimiter=self._separator, skipinitialspace=True)
            try:
                for row in reader:
                    if not last_line.endswith("\n") and (len(row) < width or last_line.count('"') % 2):
                        self.is_cut = any(row)
                    elif len(row) >= width and row[:1] != title and any(row):
                        yield row
            except csv.Error as error:
                raise InputError(
                    f"Row {reader.line_num} of {self._path.name} is not valid CSV: {error}."
                ) from error


def plain_width(cell: str) -> str:
    """East Asian keyboards type full-width digits and marks, and word processors a true minus."""
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")


def number_reader(cells: Iterable[str], separator: str = ",", tool_groups: bool = False) -> NumberReader:
    """Returns a reader of this table's numbers, which refuses one that could mean two things.

    `tool_groups` says that the tool which wrote the table puts marks between thousands.
    """
    voting = itertools.islice(filter(None, cells), _VOTING_CELLS)
    sample = [plain_width(cell).translate(_UNSPACED) for cell in voting]
    is_decimal = _meanings(sample, separator, tool_groups)

    def read(cell: str) -> float | None:
        plain = cell if cell.isdigit() and cell.isascii() else plain_width(cell).translate(_UNSPACED)
        if either := _EITHER.fullmatch(plain):
            if either[1] not in is_decimal:
                raise _ambiguous(cell, plain, either[1])
            plain = plain.replace(either[1], "." if is_decimal[either[1]] else "")
        elif (grouped := _GROUPED.fullmatch(plain)) and not _FRACTION.fullmatch(plain):
            plain = plain.replace(grouped[1], "")
        plain = plain.replace(",", ".")
        value = float(plain) if _NUMBER.fullmatch(plain) else math.nan
        return value if abs(value) < _LARGEST else None

    return read


def _meanings(sample: list[str], separator: str, tool_groups: bool) -> dict[str, bool]:
    """Says of each mark whether it is the decimal one. A mark that the table leaves in doubt is absent."""
    decimal: Counter[str] = Counter()
    groups: Counter[str] = Counter()
    doubtful = set()
    for cell in sample:
        if either := _EITHER.fullmatch(cell):
            doubtful.add(either[1])
        elif fraction := _FRACTION.fullmatch(cell):
            decimal[fraction[1]] += 1
        elif grouped := _GROUPED.fullmatch(cell):
            groups[grouped[1]] += 1
            decimal[_OTHER_MARK[grouped[1]]] += 1
    if decimal[","] > decimal["."]:
        return {",": True, ".": False}
    if groups[","] or (separator != ";" and decimal["."]) or (separator == "," and tool_groups):
        return {".": True, ",": False}
    # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
    if separator != ";" or decimal["."]:
        return {".": True}
    if "," in doubtful:
        return {",": True}
    return {",": True} if tool_groups else {",": True, ".": True}


def _ambiguous(cell: str, plain: str, mark: str) -> InputError:
    return InputError(
        f"The number {cell} is ambiguous: it could be {plain.replace(mark, '.')} or "
        f"{plain.replace(mark, '')}, and the rest of the table does not tell.",
        "Save the table without marks between thousands, or open the profiler's own file.",
    )
