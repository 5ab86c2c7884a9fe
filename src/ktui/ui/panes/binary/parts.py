"""What the tabs show. Every row knows the bytes that it stands for."""

import posixpath
import re
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

from ktui.model.binary import Field, Instruction, Metadata, Row, Table
from ktui.model.text import Span
from ktui.ui.widgets.highlight import highlighter
from ktui.ui.widgets.lines import LINE_LIMIT, LineSource
from ktui.ui.widgets.table import Column
from ktui.ui.widgets.wrapping import WrappedLines
from ktui.workbench.binary.sources import Sourced

Extent = tuple[int, int]
"""An offset and a size."""

_MNEMONIC = re.compile(r"(@\S+ )?(\S*)(.*)", re.DOTALL)
_operands = highlighter(
    register=r"\b(?:U?[RPB]|[vsaxwqd]|ttmp|[xyz]mm)\d+\b|\b(?:[vsa]|ttmp)\[[\d:]*\]"
    r"|\b(?:U?RZ|U?PT|(?:vcc|exec)(?:_lo|_hi)?|m0|scc|null|[re](?:[abcd]x|[sd]i|[sbi]p)|r\d+[dwb]?|sp)\b",
    number=r"(?<!\.)\b(?:0x[\da-f]+|\d+(?:\.\d+)?(?:e[-+]?\d+)?)\b",
)
_yaml = highlighter(
    comment=r"^\s*#.*", string=r'"(?:[^"\\]|\\.)*"', keyword=r"[\w.]+(?=:)", number=r"\b\d+\b"
)


class PartLines(LineSource):
    @abstractmethod
    def extent(self, row: int) -> Extent | None: ...

    def row_at(self, offset: int) -> int | None:
        """The narrowest row that holds a byte."""
        extents = ((self.extent(row), row) for row in range(len(self)))
        return min(((e[1], row) for e, row in extents if e and e[0] <= offset < sum(e)), default=(0, None))[1]


class NoteLines(WrappedLines, PartLines):
    """Stands in for what a tab cannot show."""

    def __init__(self, text: str, role: str = "muted") -> None:
        super().__init__([[(line, role)] for line in text.split("\n")])

    def extent(self, row: int) -> Extent | None:
        return None


def instruction_spans(found: Instruction, label: str = "", shown_label: str = "") -> list[Span]:
    parts = _MNEMONIC.fullmatch(found.text)
    assert parts
    role = "muted" if found.kind == "data" else found.kind
    before, named, after = parts[3].rpartition(label) if label else ("", "", parts[3])
    rest = [*_operands(before), (shown_label if named else "", "label"), *_operands(after)]
    return [*_operands(parts[1] or ""), (parts[2], role), *rest]


class ListingLines(PartLines):
    """Instructions, with a row above for each label and each change of source line."""

    def __init__(self, sourced: Sourced, readable: Mapping[str, str]) -> None:
        self.sourced = sourced
        self.listing = listing = sourced.listing
        self.counts: Mapping[int, Sequence[Span]] | None = None
        """The live registers beside each instruction, by its address."""
        self._readable = readable
        headings = [(address, "label") for address in listing.labels] + [(a, "source") for a in listing.lines]
        placed = ((listing.index_at(address), address, kind) for address, kind in sorted(headings))
        self._headings = [
            (index, kind)
            for index, address, kind in placed
            if index is not None and listing.instructions[index].address == address
        ]
        self._heading_rows = [index + count for count, (index, _) in enumerate(self._headings)]
        self._digits = len(f"{listing.function.address + listing.function.size:x}")

    def __len__(self) -> int:
        return len(self.listing.instructions) + len(self._headings) + self.sourced.partial

    @cached_property
    def mix(self) -> dict[str, int] | None:
        return None if self.sourced.partial else self.listing.mix()

    def instruction(self, row: int) -> Instruction:
        """For a heading, the one below it."""
        instructions = self.listing.instructions
        return instructions[min(row - bisect_left(self._heading_rows, row), len(instructions) - 1)]

    def row_of(self, address: int) -> int | None:
        index = self.listing.index_at(address)
        return None if index is None else index + bisect_left(self._headings, (index + 1, ""))

    def row_at(self, offset: int) -> int | None:
        function = self.listing.function
        return self.row_of(function.address + offset - function.offset)

    def extent(self, row: int) -> Extent:
        found, function = self.instruction(row), self.listing.function
        return function.offset + found.address - function.address, found.size

    def _heading(self, row: int) -> str | None:
        if self.sourced.partial and row == len(self) - 1:
            return "rest"
        count = bisect_left(self._heading_rows, row)
        return self._headings[count][1] if self._heading_rows[count : count + 1] == [row] else None

    def gutter(self, row: int) -> Sequence[Span]:
        if self._heading(row):
            return ()
        address = self.instruction(row).address
        counts = self.counts.get(address, ()) if self.counts else ()
        return [(f" {address:{self._digits}x}  ", "address"), *counts]

    def spans(self, row: int) -> Sequence[Span]:
        found, heading, labels = self.instruction(row), self._heading(row), self.listing.labels
        if heading == "rest":
            return [("… The rest is not disassembled yet.", "muted")]
        if heading == "label":
            return [(f"{self._name(labels[found.address])}:", "label")]
        if heading == "source":
            source = self.listing.lines[found.address]
            near = "≈" if found.address in self.sourced.approximate else ""
            place = f" {near}{posixpath.basename(source.file)}:{source.line}  "
            return [(place, "accent"), (self.sourced.text(source)[:LINE_LIMIT], "comment")]
        label = labels.get(found.target, "") if found.target is not None else ""
        spans = instruction_spans(found, label, self._name(label))
        return [*spans, (f"  // {self._name(found.note)}", "comment")] if found.note else spans

    def _name(self, name: str) -> str:
        return self._readable.get(name, name)


class TreeLines(PartLines):
    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = fields
        self._folded: set[str] = set()
        self._rows = list(self._flatten(fields, 0))
        self._name_width = min(
            34, max((2 * depth + len(field.name) for depth, field in self._rows), default=0)
        )
        self._value_width = min(13, max((len(f.value) for _, f in self._rows if f.note), default=0))

    def __len__(self) -> int:
        return len(self._rows)

    def toggle(self, row: int) -> None:
        if (field := self._rows[row][1]).children:
            self._folded ^= {f"{field.name}{field.offset}"}
            self._rows = list(self._flatten(self._fields, 0))

    def extent(self, row: int) -> Extent:
        return self._rows[row][1].offset, self._rows[row][1].size

    def spans(self, row: int) -> Sequence[Span]:
        depth, field = self._rows[row]
        sign = ("+ " if self._is_folded(field) else "- ") if field.children else "  "
        unset = depth > 0 and field.value == "0"
        return [
            ("  " * depth + sign, "muted"),
            (
                field.name.ljust(self._name_width - 2 * depth),
                "heading" if field.children else ("muted" if unset else ""),
            ),
            (f" {field.value:<{self._value_width}}", "muted" if unset else "number"),
            (f" {field.note}".rstrip(), "comment"),
        ]

    def _is_folded(self, field: Field) -> bool:
        return f"{field.name}{field.offset}" in self._folded

    def _flatten(self, fields: Sequence[Field], depth: int) -> Iterator[tuple[int, Field]]:
        for field in fields:
            yield depth, field
            if not self._is_folded(field):
                yield from self._flatten(field.children, depth + 1)


class MetadataLines(PartLines):
    """A kernel's arguments as a table, and then the YAML."""

    def __init__(self, metadata: Metadata) -> None:
        table = metadata.arguments
        used = [c for c in range(len(table.columns)) if any(row.cells[c] != "" for row in table.rows)]
        widths = {
            c: max(len(table.columns[c]), *(len(table.text(row, c)) for row in table.rows)) for c in used
        }

        def line(cells: Sequence[str | int], role: str = "") -> list[Span]:
            right = {c: isinstance(table.rows[0].cells[c], int) for c in used}
            return [
                (
                    f"{cells[c]:{'>' if right[c] else '<'}{widths[c]}}  ",
                    role or ("number" if right[c] else ""),
                )
                for c in used
            ]

        whole = (metadata.yaml[0].offset, metadata.yaml[0].size) if metadata.yaml else None
        self._table: list[tuple[list[Span], Extent | None]] = [
            (line(table.columns, "heading") or [("No arguments.", "muted")], whole),
            *((line(row.cells), (row.offset, row.size)) for row in table.rows),
            ([], whole),
        ]
        self._yaml = metadata.yaml

    def __len__(self) -> int:
        return len(self._table) + len(self._yaml)

    def spans(self, row: int) -> Sequence[Span]:
        if row < len(self._table):
            return self._table[row][0]
        return _yaml(self._yaml[row - len(self._table)].text[:LINE_LIMIT])

    def extent(self, row: int) -> Extent | None:
        if row < len(self._table):
            return self._table[row][1]
        line = self._yaml[row - len(self._table)]
        return (line.offset, line.size) if line.size else None


def table_columns(table: Table) -> list[Column[Row]]:
    def cell(index: int, row: Row) -> str:
        return table.text(row, index)

    def key(index: int, row: Row) -> str | int:
        return row.cells[index]

    return [
        Column(
            title,
            partial(cell, index),
            partial(key, index),
            right=bool(table.rows) and isinstance(table.rows[0].cells[index], int),
            shrink_to={"Name": 32, "Sections": 8}.get(title),
        )
        for index, title in enumerate(table.columns)
    ]
