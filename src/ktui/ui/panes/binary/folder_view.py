"""A folder, or a library of many objects, as a table of its kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from os.path import commonprefix
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Vertical

from ktui.model.location import Location
from ktui.model.text import Span, plural
from ktui.ui.panes.binary.summary import Card, kernel_columns, name_spans
from ktui.ui.widgets.table import Column, TableView
from ktui.workbench.binary.survey import KernelSummary, ObjectSummary, Survey

_BOTH_NAMES_COLUMNS = 150
_ALL_FIGURES_COLUMNS = 100
_LEAST_ROOM = 16
_MEASURED_ENTRIES = 200


class Entry(NamedTuple):
    home: ObjectSummary
    kernel: KernelSummary | None
    """`None` for an object that has none, or is too damaged to tell."""

    @property
    def location(self) -> Location:
        return self.home.location

    @property
    def identity(self) -> tuple[Location, int, str]:
        """What stays the same when the folder is read again."""
        return self.location, self.home.index, self.kernel.function.name if self.kernel else ""


@dataclass(frozen=True)
class _FileColumn(Column[Entry]):
    """Sorts, filters and copies by the whole path, however little of it fits."""

    whole: Callable[[Entry], str] = str

    def text(self, item: Entry) -> str:
        return self.whole(item)


class FolderView(Vertical):
    def __init__(self) -> None:
        super().__init__()
        self.table: TableView[Entry] = TableView([Column("file", lambda _: "")])
        self.survey: Survey | None = None
        self._entries: list[Entry] = []
        self._telling: dict[str, int] = {}
        """Where each path first differs from the one most like it."""
        self._card = Card()

    def compose(self) -> ComposeResult:
        yield from (self.table, self._card)

    @property
    def title(self) -> str:
        if self.survey is None:
            return ""
        name, problems = (
            self.survey.location.name + ("/" if self.survey.is_folder else ""),
            len(self.survey.problems),
        )
        kernels = plural(sum(entry.kernel is not None for entry in self._entries), "kernel")
        return f"{name} · {kernels}" + (f", {problems} damaged" if problems else "")

    def show(self, survey: Survey) -> None:
        again = self.survey is not None and self.survey.location == survey.location
        chosen = self.table.current if again else None
        self.survey = survey
        self._entries = [Entry(home, kernel) for home in survey.objects for kernel in home.kernels]
        empty = [home for home in survey.objects if not home.kernels and (survey.is_folder or home.problem)]
        self._entries += [Entry(home, None) for home in empty]
        paths = ["", *sorted({survey.relative(home) for home in survey.objects}), ""]
        shared = [len(commonprefix(pair)) for pair in pairwise(paths)]  # noqa: RUF071 (letters are meant)
        self._telling = {path: max(pair) for path, pair in zip(paths[1:-1], pairwise(shared), strict=True)}
        self._fill(keep_position=again)
        if chosen and self.table.select(lambda entry: entry.identity == chosen.identity):
            self._describe()

    def on_resize(self) -> None:
        self._fill(keep_position=True)

    def on_line_view_moved(self) -> None:
        self._describe()

    def _fill(self, keep_position: bool) -> None:
        survey, width = self.survey, self.size.width or self.app.size.width
        if survey is None:
            return

        def name(entry: Entry) -> list[Span]:
            return name_spans(entry.kernel.function.name, survey.readable) if entry.kernel else [("-", "")]

        def file(entry: Entry) -> list[Span]:
            path = survey.relative(entry.home)
            damaged: list[Span] = [("! ", "error")] if entry.home.problem else []
            return [*damaged, (_shortened(path, self._telling[path], room - len(damaged) * 2), "")]

        terms = {key: term for home in reversed(survey.objects) for key, term in home.terms.items()}
        if width < _ALL_FIGURES_COLUMNS:
            terms = {key: terms[key] for key in ("vgprs", "lds_bytes") if key in terms}
        several = len(self._entries) > len({home.location for home in survey.objects})
        figures: list[Column[Entry]] = [
            Column("target", lambda entry: entry.home.target),
            *kernel_columns(terms, lambda entry: entry.kernel, width),
        ]
        sample = self._entries[:: len(self._entries) // _MEASURED_ENTRIES + 1]
        room = (
            width - 3 - sum(2 + max([len(c.title) + 1, *(len(c.text(e)) for e in sample)]) for c in figures)
        )
        named = several or width >= _BOTH_NAMES_COLUMNS
        room = max(_LEAST_ROOM, room * (2 if several else 3) // 5 if named else room)
        files = _FileColumn("file", file, shrink_to=room, whole=lambda entry: survey.relative(entry.home))
        names = Column[Entry]("kernel", name, shrink_to=_LEAST_ROOM)
        columns = [
            *([files] if survey.is_folder else []),
            *([names] if named or not survey.is_folder else []),
            *figures,
        ]
        self.table.set_items(self._entries, columns=columns, keep_position=keep_position)
        self._describe()

    def _describe(self) -> None:
        entry, survey = self.table.current, self.survey
        if entry is None or survey is None:
            self._card.show([("No kernel matches the filter." if self._entries else "No kernels.", "muted")])
            return
        path: list[Span] = [(survey.relative(entry.home) or f"object {entry.home.index + 1}", "heading")]
        if entry.home.problem or entry.kernel is None:
            problem = entry.home.problem.removeprefix(f"{entry.location}: ")
            self._card.show(path, [[(problem, "error") if problem else ("No kernels.", "muted")]])
        else:
            name = survey.readable.get(entry.kernel.function.name, entry.kernel.function.name)
            self._card.show_kernel(path, entry.kernel, entry.home.terms, [(name, "label")])


def _shortened(path: str, telling: int, width: int) -> str:
    """Files of a family have long names that differ in a few letters, which must stay in view."""
    head = width // 4
    start = min(telling - width // 3, len(path) - (width - head - 1))
    return path if len(path) <= width or start <= head else f"{path[:head]}…{path[start:]}"
