"""The lists beside the source: accesses, problems, the outline and uses."""

import posixpath
from dataclasses import dataclass
from typing import ClassVar

from textual.message import Message

from ktui.model.assembly import Mention, Problem, Symbol
from ktui.model.errors import KtuiError
from ktui.model.layout import Access, Layout
from ktui.model.text import Span
from ktui.ui.panes.assembly.code_view import SEVERITY_MARKS
from ktui.ui.widgets.table import Column, TableView
from ktui.workbench.assembly.layouts import verdict_span

Located = tuple[Layout, Access]


def place_text(file: str, line: int, main: str) -> str:
    return str(line) if file == main else f"{posixpath.basename(file)}:{line}"


def access_table() -> TableView[Located]:
    return TableView[Located](
        [
            Column(
                "line",
                lambda pair: "◆" * pair[1].marked + str(pair[1].line),
                lambda pair: pair[1].line,
                right=True,
            ),
            Column("space", lambda pair: [(pair[1].space, "lds" if pair[1].space == "lds" else "memory")]),
            Column("instruction", lambda pair: pair[1].instruction.partition(" ")[0], shrink_to=14),
            Column("result", lambda pair: [verdict_span(*pair)], lambda pair: pair[1].conflict_ways),
            Column("address", lambda pair: pair[1].reason or pair[1].formula or "", shrink_to=10),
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


def problem_lines(problem: Problem) -> list[list[Span]]:
    where = f" It is written at {problem.written_at}." if problem.written_at else ""
    mark, role = SEVERITY_MARKS[problem.severity]
    return [
        [(f"{mark} {problem.title}{' (assumed)' * problem.assumed}", role)],
        [(problem.action, ""), (where, "muted")],
    ]


class ProblemTable(TableView[Problem]):
    scope: ClassVar[str] = "assembly_problems"

    @dataclass
    class ProducerChosen(Message):
        line: int

    def __init__(self) -> None:
        super().__init__(
            [
                Column("", lambda problem: [SEVERITY_MARKS[problem.severity]]),
                Column("line", lambda problem: str(problem.line), lambda problem: problem.line, right=True),
                Column("from", lambda p: str(p.producer_line or ""), lambda p: p.producer_line, right=True),
                Column("needs", lambda problem: (problem.wait or "").removeprefix("s_wait_alu depctr_")),
                Column("problem", lambda p: p.title + " (assumed)" * p.assumed, shrink_to=12),
            ]
        )

    def action_producer(self) -> None:
        if self.current is None or self.current.producer_line is None:
            raise KtuiError("This problem has no producer.")
        self.post_message(self.ProducerChosen(self.current.producer_line))
