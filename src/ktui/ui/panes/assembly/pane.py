"""Assembly source, with its memory layout and its hazards."""

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import replace

from textual.actions import SkipAction
from textual.containers import Vertical
from textual.widget import Widget

from ktui.model.assembly import Mention, Problem, SourceOptions, Symbol
from ktui.model.errors import KtuiError
from ktui.model.location import Location, Place
from ktui.model.task import Task
from ktui.model.text import Span
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.dialogs.questions import confirm
from ktui.ui.pane import Pane
from ktui.ui.panes.assembly import forms, tables
from ktui.ui.panes.assembly.access_guide import AccessGuide
from ktui.ui.panes.assembly.building import Builder
from ktui.ui.panes.assembly.code_view import CodeLines, CodeView
from ktui.ui.panes.assembly.edits import Edits
from ktui.ui.panes.assembly.layout_view import LayoutView
from ktui.ui.panes.assembly.side_tabs import SideTabs
from ktui.ui.panes.assembly.study import Study
from ktui.ui.panes.assembly.window_editor import WindowEditor
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.table import TableView
from ktui.ui.widgets.text import SpanText
from ktui.workbench.assembly import open_assembly
from ktui.workbench.assembly.checks import check_verdict
from ktui.workbench.watching import take_stamps, wait_for_change

_VERDICT_ROLES = {"checked": "good", "review": "error", "incomplete": "warning"}


class AssemblyPane(Pane):
    scope = "assembly"
    DEFAULT_CSS = "AssemblyPane .about { height: 4; border-top: solid $border-blurred; }"

    def compose_body(self) -> Iterable[Widget]:
        self._study: Study | None = None
        self._options = SourceOptions()
        self._borrowed: Location | None = None
        self._history: list[tuple[str, int]] = []
        self.when_read: list[Callable[[], object]] = []
        self._builder = Builder(self, self._show_build_errors)
        self._code, self._editor = CodeView(), WindowEditor()
        self._edits = Edits(self, self._code, self._editor)
        self._about, self._verdict, self._advice = (
            SpanText().add_class("about"),
            SpanText(),
            SpanText().add_class("about"),
        )
        self._guide, self._problems = AccessGuide(self, self._layout_changed), tables.ProblemTable()
        self._outline = TableView[Symbol](tables.outline_columns(""))
        self._uses = TableView[Mention](
            tables.mention_columns(
                "", f"{self.key('assembly_code.uses')} in the source lists a word's uses here"
            )
        )
        self._tabs = SideTabs(
            {
                "Source": Vertical(self._code, self._editor, self._about),
                "Layout": self._guide.view,
                "Accesses": self._guide.table,
                "Problems": Vertical(self._verdict, self._problems, self._advice),
                "Outline": self._outline,
                "Uses": self._uses,
            }
        )
        yield self._tabs

    def start(self) -> None:
        self.show_notice(
            "No assembly is open.",
            f"{self.key('open')} opens a .s or .asm file. With a code object's file open in the Binary "
            f"pane ({self.key('show_binary')}), this pane shows its disassembly.",
            f"The machine code of a script's kernel is in the Kernel pane ({self.key('show_kernel')}).",
        )

    @property
    def unsaved(self) -> bool:
        return self._editor.unsaved

    @property
    def study(self) -> Study:
        if self._study is None:
            raise KtuiError("No assembly is open.", f"{self.key('open')} opens a file.")
        return self._study

    def open(self, location: Location) -> None:
        if self._study and self.unsaved:
            self.location = self._study.file.location
            confirm(self.app, "Open", "Drop the unsaved edits?", lambda: self._open(location))
        else:
            self._open(location)

    def _open(self, location: Location) -> None:
        if self._editor.display:
            self._editor.end()
        if self._study is None or self._study.file.location != location:
            self._study, self._history, self._options = None, [], replace(self._options, target=None)
            self._guide.reset()
            self.set_title(location.name)
            self.show_notice(f"Reading {location.name}…")
        self.location = location
        self.workspace.assembly.set(location)
        self.action_refresh()

    def shown(self) -> None:
        """With no file of its own, it disassembles the Binary pane's."""
        offered = next((pane.location for pane in self.ktui.slots.named("binary") if pane.location), None)
        if offered and self.location in (None, self._borrowed) and offered != self.location:
            self._borrowed = offered
            self._open(offered)

    def action_refresh(self) -> None:
        location, options = self.location, self._options
        if location is None:
            raise SkipAction

        def failed(error: KtuiError) -> None:
            (self.warn if self._study else self.show_error)(error)
            self.when_read.clear()
            self._watch(location, None)

        self.work(
            "Reading",
            lambda task: Study.of(open_assembly(self.bench, location, options, task), task),
            self._loaded,
            failed=failed,
        )

    def _watch(self, location: Location, study: Study | None) -> None:
        def wait(task: Task) -> None:
            stamps = study.file.stamps if study else take_stamps(self.bench, location.host, [location.path])
            wait_for_change(self.bench, location.host, stamps, task)

        def changed(_: None) -> None:
            if not self._editor.display:
                self.action_refresh()

        self.work("", wait, changed, failed=lambda _: None, group="watch")

    def _loaded(self, study: Study) -> None:
        self._watch(study.file.location, study)
        self._show(study)
        waiting, self.when_read = self.when_read, []
        for action in waiting:
            action()

    def _show(self, study: Study) -> None:
        is_new, self._study, program = self._study is None, study, study.file.program
        shown = self._code.lines.file if self._code.lines and not is_new else program.path
        self._show_file(shown if shown in program.files else program.path, keep_position=not is_new)
        self._outline.set_items(program.symbols, columns=tables.outline_columns(program.path))
        self._show_problems()
        self.show_body()
        if is_new:
            self._tabs.show("Source", focus=self.ktui.slots.focused_pane is self)
        self._cursor_arrived()

    def _show_file(self, path: str, keep_position: bool = False) -> None:
        study, lines = self.study, CodeLines(self.study.listing, path)
        if path == study.file.program.path:
            lines.problems, lines.accesses = study.problems, study.accesses
        self._code.show_code(lines, keep_position)
        status = "edited" if self.unsaved else "disassembled" if study.file.document is None else ""
        hazards = f"hazards: {study.report.status}"
        parts = (posixpath.basename(path), study.file.program.target, hazards, status)
        self.set_title(" · ".join(filter(None, parts)))

    def _show_problems(self) -> None:
        report = self.study.report
        self._problems.set_items(self.study.listed)
        self._verdict.show(
            [(check_verdict(report), _VERDICT_ROLES[report.status])],
            *([(note, "muted")] for note in report.notes),
        )
        self._advise()

    def _advise(self) -> None:
        self._advice.show(*(tables.problem_lines(self._problems.current) if self._problems.current else ()))

    def _show_build_errors(self, errors: list[Problem]) -> None:
        self.study.list_problems(errors)
        self._show_problems()
        self._show_file(self.study.file.program.path, keep_position=True)
        if errors:
            self._jump(self.study.file.program.path, errors[0].line)

    def _cursor_arrived(self) -> None:
        """Brings everything beside the source up to date with the cursor."""
        if self._study is None or self._code.lines is None:
            return
        study, path = self._study, self._code.lines.file
        line = self._editor.line if self._editor.display else self._code.line
        verdict: list[Span] = [(check_verdict(study.report), _VERDICT_ROLES[study.report.status])]
        about = study.about(path, line)
        self._about.show(*([verdict, *about] if self._editor.display or not about else about))
        if path == study.file.program.path:
            self._guide.follow(study, line, in_view=self._tabs.is_showing("Layout"))

    def _layout_changed(self) -> None:
        self._code.redraw()
        self._cursor_arrived()

    def on_layout_view_launch_wanted(self, event: LayoutView.LaunchWanted) -> None:
        if event.step:
            self._guide.step_iteration(event.step)
        else:
            self._guide.ask_for_launch()

    def on_tabs_changed(self) -> None:
        self._cursor_arrived()
        self._guide.ask_for_arguments()

    def on_line_view_moved(self, event: LineView.Moved) -> None:
        if event.view is self._code and self._code.lines:
            self._cursor_arrived()
            self.move_cursor(Place(self._code.lines.file, self._code.line))
        elif event.view is self._problems:
            self._advise()

    def on_line_view_chosen(self, event: LineView.Chosen) -> None:
        forms.guarded(self, self._choose)(event.view)

    def _choose(self, view: LineView) -> None:
        main = self.study.file.program.path
        if view is self._guide.table and self._guide.table.current:
            self._visit(self._guide.table.current)
            self._tabs.show("Layout", focus=True)
        elif view is self._problems and self._problems.current:
            self._jump(main, self._problems.current.line)
        elif view is self._outline and (symbol := self._outline.current):
            self._jump(symbol.file, symbol.line, symbol.name)
        elif view is self._uses and (mention := self._uses.current):
            self._jump(mention.file, mention.line)
        elif view is self._code and self._code.lines:
            path, line, word = self._code.lines.file, self._code.line, self._code.word
            if word and (found := self.study.listing.definition(path, line, word)):
                self._jump(found.file, found.line, word.text)
            elif line in self._code.lines.accesses:
                self._tabs.show("Layout", focus=True)
            elif line in self._code.lines.problems and (
                producer := self._code.lines.problems[line][0].producer_line
            ):
                self._jump(main, producer)
            else:
                raise KtuiError(
                    "There is nothing to follow here.",
                    f"{self.key('right')} moves to a register or a symbol.",
                )

    def on_problem_table_producer_chosen(self, event: tables.ProblemTable.ProducerChosen) -> None:
        self._jump(self.study.file.program.path, event.line)

    def on_code_view_asked(self, event: CodeView.Asked) -> None:
        if self._study is None or self._code.lines is None:
            return
        listing, place, word = self._study.listing, (self._code.lines.file, self._code.line), self._code.word
        main = self._study.file.program.path

        def find(_: Task) -> list[Mention]:
            return (
                listing.expansion(*place)
                if event.question == "expansion"
                else listing.mentions(*place, word)
                if word
                else []
            )

        def show(found: list[Mention]) -> None:
            if not found:
                self.ktui.say(
                    "This line makes no instruction."
                    if event.question == "expansion"
                    else "There is no register or symbol here."
                )
                return
            title = (
                f"uses of {word.text}"
                if word and event.question == "uses"
                else f"what line {place[1]} becomes"
            )
            self._uses.set_items(found, columns=tables.mention_columns(main, title), keep_position=False)
            self._uses.select(lambda mention: (mention.file, mention.line) == place)
            self._tabs.show("Uses", focus=True)

        self.work("Searching", find, show, failed=self.warn, group="uses")

    def _jump(self, path: str, line: int, word: str = "", remember: bool = True) -> None:
        if self._code.lines is None or path not in self.study.file.program.files:
            return
        if remember:
            self._history.append((self._code.lines.file, self._code.line))
        if path != self._code.lines.file:
            self._show_file(path)
        self._tabs.show("Source", focus=True)
        self._code.go_to_word(line, word)

    def _visit(self, located: tables.Located) -> None:
        self._guide.current = located
        if self._code.lines and self._code.lines.file != self.study.file.program.path:
            self._show_file(self.study.file.program.path)
        self._code.go_to_word(located[1].line)

    def follow(self, place: Place) -> None:
        if self._study is None or self.background.running("main"):
            if self.background.running("main"):
                self.when_read.append(lambda: self.follow(place))
            return
        program = self._study.file.program
        kernel = next((symbol for symbol in program.symbols if symbol.name == place.kernel), None)
        if place.file and place.file in program.files and place.line:
            path, line = place.file, place.line
        elif kernel:
            path, line = kernel.file, self._study.file.line_at(kernel.name, place.address) or kernel.line
        else:
            return
        if self._code.lines and path != self._code.lines.file:
            self._show_file(path)
        self._code.go_to(line - 1)
        self._cursor_arrived()

    def action_back(self) -> None:
        if self._tabs.active != "Source":
            self._tabs.show("Source", focus=True)
        elif self._history:
            self._jump(*self._history.pop(), remember=False)

    def action_go_to(self) -> None:
        program = self.study.file.program

        def go(chosen: Symbol | str) -> None:
            if isinstance(chosen, Symbol):
                self._jump(chosen.file, chosen.line, chosen.name)
            elif chosen.isdecimal() and len(chosen) < 12:
                self._jump(program.path, max(1, int(chosen)))

        choices = [Choice[Symbol | str](s.name, s, s.kind) for s in program.symbols]
        pick(self.app, "Go to a symbol or a line", choices, go, typed=str)

    def action_kernel(self) -> None:
        kernels = [Choice(s.name, s) for s in self.study.file.program.symbols if s.kind == "kernel"]
        pick(self.app, "Kernel", kernels, lambda symbol: self._jump(symbol.file, symbol.line))

    def _step_access(self, step: int) -> None:
        self._visit(self._guide.neighbour(step, None if self._tabs.active == "Layout" else self._code.line))

    def action_next_access(self) -> None:
        self._step_access(1)

    def action_previous_access(self) -> None:
        self._step_access(-1)

    def _step_problem(self, step: int) -> None:
        grave = [problem for problem in self.study.listed if problem.severity != "info"] or self.study.listed
        lines = sorted({problem.line for problem in grave})[::step]
        if not lines:
            raise KtuiError("The checks found no problem.")
        line = next((line for line in lines if (line - self._code.line) * step > 0), lines[0])
        self._jump(self.study.file.program.path, line)

    def action_next(self) -> None:
        self._step_problem(1)

    def action_previous(self) -> None:
        self._step_problem(-1)

    def _reread(self, options: SourceOptions) -> None:
        self._options = options
        self.action_refresh()

    def action_options(self) -> None:
        if self.location is None:
            raise SkipAction
        forms.ask_source_options(self, self._options, self._reread)

    def action_target(self) -> None:
        choices = [Choice[str | None](name, name) for name in self.study.file.program.known_targets]
        choices.insert(0, Choice("the file's own", None))
        pick(
            self.app,
            "Target",
            choices,
            lambda name: self._reread(replace(self._options, target=name)),
            typed=str,
        )

    def action_build(self) -> None:
        self._builder.build(self.study.file, compare=False)

    def action_diff(self) -> None:
        self._builder.build(self.study.file, compare=True)

    def action_edit(self) -> None:
        self._edits.edit_externally()

    def action_quick_edit(self) -> None:
        self._tabs.show("Source")
        self._edits.begin()

    def on_text_area_changed(self) -> None:
        if self._study and self._editor.display:
            self._edits.check_typing(self._show)

    def on_text_area_selection_changed(self) -> None:
        if self._editor.display:
            self._cursor_arrived()

    def on_quick_editor_save_requested(self) -> None:
        self._edits.save()

    def on_quick_editor_ended(self) -> None:
        line = self._editor.line
        self._code.display = True
        if self.ktui.slots.focused_pane is self:
            self._tabs.show("Source", focus=True)
        if self._study:
            self._code.go_to(line - 1)
            self.when_read.append(lambda: self._code.go_to(line - 1, by_user=True))
            self.action_refresh()


PANE = AssemblyPane
