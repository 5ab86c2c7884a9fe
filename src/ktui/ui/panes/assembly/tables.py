"""The lists beside the source: accesses, the outline and uses."""

import posixpath
from collections.abc import Sequence
from typing import TypeVar

from ktui.model.assembly import Mention, Symbol
from ktui.model.layout import Access, Layout
from ktui.ui.widgets.lines import SpanLines
from ktui.ui.widgets.table import Column, TableView
from ktui.workbench.assembly.layouts import verdict_span

T = TypeVar("T")
Located = tuple[Layout, Access]


def fill(table: TableView[T], items: Sequence[T], if_empty: str) -> None:
    table.set_items(items)
    if not items:
        table.show(SpanLines([[(if_empty, "muted")]]))


def place_text(file: str, line: int, main: str) -> str:
    return str(line) if file == main else f"{posixpath.basename(file)}:{line}"


def access_table() -> TableView[Located]:
    return TableView[Located](
        [
            Column(
                "line",
                lambda pair: ("◆" if pair[1].marked else "") + str(pair[1].line),
                lambda pair: pair[1].line,
                right=True,
            ),
            Column("space", lambda pair: [(pair[1].space, "lds" if pair[1].space == "lds" else "memory")]),
            Column("instruction", lambda pair: pair[1].instruction.partition(" ")[0], shrink_to=14),
            Column("result", lambda pair: [verdict_span(*pair)], lambda pair: pair[1].conflict_ways),
            Column(
                "address (◆ marked in the source)",
                lambda pair: pair[1].reason or pair[1].formula or "",
                shrink_to=10,
            ),
        ]
    )


def outline_columns(main: str) -> list[Column[Symbol]]:
    return [
        Column(
            "line",
            lambda symbol: place_text(symbol.file, symbol.line, main),
            lambda s: (s.file, s.line),
            right=True,
        ),
        Column("kind", lambda symbol: [(symbol.kind, "heading" if symbol.kind == "kernel" else "muted")]),
        Column("name", lambda symbol: symbol.name, shrink_to=12),
        Column(
            "value",
            lambda symbol: "" if symbol.value is None else str(symbol.value),
            lambda s: s.value,
            right=True,
        ),
    ]


def mention_columns(main: str, title: str) -> list[Column[Mention]]:
    return [
        Column(
            "line",
            lambda found: place_text(found.file, found.line, main),
            lambda m: (m.file, m.line),
            right=True,
        ),
        Column("", lambda found: [(found.role, "warning" if "write" in found.role else "muted")]),
        Column(title, lambda found: found.text, shrink_to=12),
    ]
