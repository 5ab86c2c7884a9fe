"""A folder as a table of its kernels."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Vertical

from ktui.model.location import Location
from ktui.model.text import Span, plural
from ktui.ui.panes.binary.summary import Card, kernel_columns
from ktui.ui.widgets.table import Column, TableView
from ktui.workbench.binary.listings import short_name
from ktui.workbench.binary.survey import KernelSummary, ObjectSummary, Survey

_BOTH_NAMES_COLUMNS = 150
_ALL_FIGURES_COLUMNS = 100


class Entry(NamedTuple):
    home: ObjectSummary
    kernel: KernelSummary | None
    """`None` for an object that has none, or is too damaged to tell."""

    @property
    def location(self) -> Location:
        return self.home.location


class FolderView(Vertical):
    def __init__(self) -> None:
        super().__init__()
        self.table: TableView[Entry] = TableView([Column("file", lambda _: "")])
        self.survey: Survey | None = None
        self._entries: list[Entry] = []
        self._card = Card()

    def compose(self) -> ComposeResult:
        yield from (self.table, self._card)

    @property
    def caption(self) -> str:
        problems = len(self.survey.problems) if self.survey else 0
        kernels = plural(sum(entry.kernel is not None for entry in self._entries), "kernel")
        return f"{kernels}, {problems} damaged" if problems else kernels

    def show(self, survey: Survey) -> None:
        again = self.survey is not None and self.survey.location == survey.location
        self.survey = survey
        self._entries = [Entry(home, kernel) for home in survey.objects for kernel in home.kernels]
        self._entries += [Entry(home, None) for home in survey.objects if not home.kernels]
        self._fill(keep_position=again)

    def on_resize(self) -> None:
        self._fill(keep_position=True)

    def on_line_view_moved(self) -> None:
        self._describe()

    def _fill(self, keep_position: bool) -> None:
        survey, width = self.survey, self.size.width or self.app.size.width
        if survey is None:
            return

        def name(entry: Entry) -> str:
            return short_name(entry.kernel.function.name, survey.readable) if entry.kernel else "-"

        def file(entry: Entry) -> list[Span]:
            damaged: list[Span] = [("! ", "error")] * bool(entry.home.problem)
            return [*damaged, (survey.relative(entry.home), "")]

        terms = {key: term for home in reversed(survey.objects) for key, term in home.terms.items()}
        if width < _ALL_FIGURES_COLUMNS:
            terms = {key: terms[key] for key in ("vgprs", "lds_bytes") if key in terms}
        several = len(self._entries) > len({home.location for home in survey.objects})
        columns: list[Column[Entry]] = [
            Column("file", file, shrink_to=24),
            *[Column[Entry]("kernel", name, shrink_to=20)] * (several or width >= _BOTH_NAMES_COLUMNS),
            Column("target", lambda entry: entry.home.target),
            *kernel_columns(terms, lambda entry: entry.kernel, width),
        ]
        self.table.set_items(self._entries, columns=columns, keep_position=keep_position)
        self._describe()

    def _describe(self) -> None:
        entry, survey = self.table.current, self.survey
        if entry is None or survey is None:
            self._card.show([("No kernel matches the filter.", "muted")])
            return
        path: list[Span] = [(survey.relative(entry.home), "heading")]
        if entry.home.problem or entry.kernel is None:
            problem = entry.home.problem.removeprefix(f"{entry.location}: ")
            self._card.show(path, [[(problem, "error") if problem else ("No kernels.", "muted")]])
        else:
            name = survey.readable.get(entry.kernel.function.name, entry.kernel.function.name)
            self._card.show_kernel(path, entry.kernel, entry.home.terms, [(name, "label")])
