"""A script, rebuilt on every save."""

import posixpath
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from textual.widget import Widget

from ktui.languages.registry import language_titles
from ktui.model.errors import InputError, KtuiError, UnavailableError
from ktui.model.kernel import Build
from ktui.model.location import LOCAL, Location, Place
from ktui.model.project import ListedKernel
from ktui.model.script import Script
from ktui.model.subject import Case, Entry
from ktui.model.text import Span
from ktui.ui.actions import TABLE
from ktui.ui.panes.kernel import choosing
from ktui.ui.panes.kernel.comparing import COMPARE, Comparing
from ktui.ui.panes.kernel.dataflow import Dataflow
from ktui.ui.panes.kernel.details import KERNEL_COLUMNS, PROGRAM_COLUMNS, case_columns
from ktui.ui.panes.kernel.live_script import LiveScript
from ktui.ui.panes.kernel.script_view import ScriptView
from ktui.ui.panes.kernel.sources import LinkedLines
from ktui.ui.shell import dispatch
from ktui.ui.shell.frame import frame_of
from ktui.ui.shell.pane import Pane
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.table import TableView
from ktui.ui.widgets.tabs import Tabs
from ktui.ui.widgets.text import SpanText

if TYPE_CHECKING:
    from ktui.ui.panes.kernel.history import HistoryView
    from ktui.ui.panes.kernel.layout_tab import LayoutTab
    from ktui.ui.panes.kernel.views import BuildViews

SOURCE, KERNELS, TESTS = "Source", "Kernels", "Tests"
LAYOUT, HISTORY, SIZES = "Layout", "History", "Sizes"
_MADE = ("Generated", "Dataflow", "Machine code", "Output")


class KernelPane(Pane):
    scope = "kernel"
    DEFAULT_CSS = "KernelPane #status { border-top: solid $border-blurred; max-height: 45%; }"

    def __init__(self) -> None:
        super().__init__()
        self.live: LiveScript | None = None
        self._source = ScriptView(self)
        self._kernels = TableView(KERNEL_COLUMNS)
        self._tests: TableView[Case] = TableView(())
        self._tabs = Tabs({SOURCE: self._source})
        self._status = SpanText(id="status")
        self._views: BuildViews | None = None
        self._layout_tab: LayoutTab | None = None
        self.comparing = Comparing(self)
        self._history: HistoryView | None = None

    def compose_body(self) -> Iterable[Widget]:
        yield from (self._tabs, self._status)

    def start(self) -> None:
        self.show_notice(
            "No script is open.",
            [
                (self.key("open"), "key"),
                (f" opens a {language_titles()} script, a code object, a trace, a report or assembly.", ""),
            ],
            [("ktui demo", "accent"), (" opens samples of each.", "")],
        )
        self.listen(
            self.workspace.line_notes, lambda _: self._source.update(self.live) if self.live else None
        )

    @property
    def unsaved(self) -> bool:
        return self._source.unsaved

    def open(self, location: Location) -> None:
        launch = frame_of(self.app).start_up
        # The command line's options belong to the script that it named.
        if any(location.name == given.name for given in launch.locations):
            entry = launch.entries.get(location.name, Entry())
            self.open_script(replace(launch.script, location=location, entry=entry), launch.run_at_once)
        else:
            self.open_script(Script(location))

    def open_script(self, script: Script, run: bool = False) -> None:
        """The same file with other options keeps its place, and its last result to compare with."""
        if script.host is None and script.location.host == LOCAL:
            script = replace(script, host=self.workspace.host.value)
        live = self.live
        if (
            live is None
            or live.frozen
            or (live.script.location, live.script.host) != (script.location, script.host)
        ):
            live = self._begin(script)
        elif live.script.entry != script.entry:
            live.all_tests = None
        live.script = script
        live.rebuild(run)

    def open_subject(self, script: Script, kernel: ListedKernel | None, asks_case: bool) -> None:
        """A test's cases are collected first. Unless `asks_case`, the first of them is opened."""

        def open_case(chosen: Script) -> None:
            self.open_script(chosen)
            self._require().wanted = kernel

        if not script.entry.tests or len(script.entry.tests) > 1 or script.entry.tests[0].endswith("]"):
            open_case(script)
            return
        if self.live is None:
            self.show_notice(f"Collecting the cases of {script.label}…")
        if script.location.host == LOCAL:
            script = replace(script, host=self.workspace.host.value)
        choosing.collect_cases(self, script, asks_case, open_case)

    def show_build(self, build: Build) -> None:
        """A saved build. Nothing is run or watched."""
        self._begin(build.script).show_saved(build)

    def follow(self, place: Place) -> None:
        if self.live and place.line and place.file in (None, self._source.path):
            self._go_to_line(place.line)
        elif self.live is None and place.file and place.line:
            self.show_notice(
                "No script is open.",
                f"The cursor is on line {place.line} of {place.file}.",
                [(self.key("open"), "key"), (" opens that script, or your copy of it.", "")],
            )

    def action_run(self) -> None:
        self._require().rebuild(run=True)

    def action_refresh(self) -> None:
        self._require().rebuild(renews=True)

    def action_failures(self) -> None:
        self._require().rerun_failures()

    def action_accesses(self) -> None:
        live = self._require_simulated()
        live.shows_accesses = not live.shows_accesses
        live.rebuild()

    def action_small(self) -> None:
        from ktui.workbench.kernel.small_shape import at_small_shape

        live = self._require()
        if live.script.sizes:
            self.open_script(replace(live.script, sizes={}))
        elif live.shown and not live.stale:
            live.require_file()
            self.open_script(replace(live.script, sizes=at_small_shape(live.shown).sizes), run=True)
        else:
            raise KtuiError("No kernel has been built yet.")

    def action_layout(self) -> None:
        from ktui.ui.panes.kernel.layout_tab import LayoutTab

        live = self._require_simulated()
        if self._tabs.active == LAYOUT:
            self._tabs.show(SOURCE)
            return
        self._layout_tab = self._layout_tab or LayoutTab(self.key)
        self._tabs.offer(
            list(dict.fromkeys([SOURCE, LAYOUT, *self._tabs.titles])), {LAYOUT: self._layout_tab}
        )
        if not live.shows_layouts:
            live.shows_layouts = True
            live.rebuild()
        self.call_after_refresh(self._tabs.show, LAYOUT, focus=True)

    def action_curve(self) -> None:
        self._require().rebuild(run=True, curve=True)
        if SIZES in self._tabs.titles:
            self.call_after_refresh(self._tabs.show, SIZES, focus=True)

    def action_cache(self) -> None:
        live = self._require()
        live.require_file()
        live.script = replace(live.script, warm_cache=not live.script.warm_cache)
        self.ktui.say(f"Kernels are timed with L2 {'left warm' if live.script.warm_cache else 'flushed'}.")
        live.rebuild(run=True)

    def action_pause(self) -> None:
        live = self._require()
        if not live.has_run:
            raise KtuiError(f"Saves only compile until {self.key('run')} has run the script.")
        live.paused = not live.paused
        self._draw()

    def action_target(self) -> None:
        from ktui.ui.panes.kernel.options import ask_target

        ask_target(self.app, self._require().script, self.open_script)

    def action_llvm(self) -> None:
        script = self._require().script
        self.open_script(replace(script, llvm_passes=not script.llvm_passes))
        self.ktui.say("LLVM's passes are left out." if script.llvm_passes else "LLVM's passes are printed.")

    def action_options(self) -> None:
        from ktui.ui.panes.kernel.options import ask_options
        from ktui.workbench.kernel.guidance import suggest_call

        live = self._require()
        call = suggest_call(self._source.text) if live.latest and not live.latest.kernels else None
        ask_options(self.app, live.script, live.kernel, call, self.open_script)

    def action_kernel(self) -> None:
        from ktui.ui.dialogs.picker import Choice, pick
        from ktui.workbench.kernel.summary import signature

        live = self._require()
        if live.only_defines_kernels:
            choosing.offer_users(self, live.script.location, is_asked=True)
            return
        if not (live.shown and live.kernel):
            raise KtuiError("No kernel has been built yet.")
        choices = [Choice(signature(kernel), kernel, kernel.target) for kernel in live.shown.kernels]
        pick(self.app, "Kernel", choices, live.choose, current=live.kernel.index)

    def action_edit(self) -> None:
        self._source.edit_externally(self._require())

    def action_quick_edit(self) -> None:
        live = self._require()
        self._tabs.show(SOURCE)
        self._source.edit_here(live)

    def action_next(self) -> None:
        self._step_operation(1)

    def action_previous(self) -> None:
        self._step_operation(-1)

    def action_go_to(self) -> None:
        from ktui.ui.dialogs.questions import prompt

        def go(text: str) -> None:
            if not text.strip().isdecimal():
                raise InputError(f"{text!r} is not a line number.")
            self._active_view().go_to(int(text) - 1, by_user=True)

        prompt(self.app, "Go to line", go)

    def action_next_tab(self) -> None:
        self._tabs.action_next_tab()

    def action_previous_tab(self) -> None:
        self._tabs.action_previous_tab()

    def action_profile(self) -> None:
        self._hand_over("profile", "profile")

    def action_capture(self) -> None:
        self._hand_over("timeline", "capture")

    def action_why(self) -> None:
        self._hand_over("tune", "why")

    def action_sanitize(self) -> None:
        self._hand_over("tune", "sanitize")

    def action_debug(self) -> None:
        self._hand_over("debug", "build" if self._require().is_program else "simulate")

    def action_pin(self) -> None:
        self.comparing.pin(self._require())

    def action_diff(self) -> None:
        def show() -> None:
            self._draw()
            self._tabs.show(COMPARE)

        twins = [pane for pane in frame_of(self.app).slots.named(self.scope) if isinstance(pane, KernelPane)]
        others = [pane.live for pane in twins if pane.live and pane is not self]
        self.comparing.ask(self._require(), others, show)

    def on_tabs_changed(self) -> None:
        self._draw()
        self._go_to_line(self._source.line)

    def on_line_view_moved(self, event: LineView.Moved) -> None:
        source, line, exact = event.view.source, None, True
        if event.view is self._source.view:
            line = event.row + 1
        elif isinstance(source, Dataflow):
            line = source.line_of(event.row)
        elif isinstance(source, LinkedLines) and (link := source.links.get(event.row)):
            line, exact = link.line, link.exact
        if line and self.live:
            self._source.view.go_to(line - 1)
            kernel = self.live.kernel
            self.move_cursor(Place(self._source.path, line, kernel.name if kernel else None, exact=exact))

    def on_line_view_chosen(self, event: LineView.Chosen) -> None:
        """Goes between a Python line and what it became."""
        if event.view is self._kernels and self.live and self._kernels.current:
            self.live.choose(self._kernels.current)
        elif event.view is self._tests and self.live and self._tests.current:
            self._choose_kernel_of(self.live, self._tests.current)
        made = [title for title in self._tabs.titles if title not in (SOURCE, LAYOUT, TESTS)]
        self._tabs.show(made[0] if event.view is self._source.view and made else SOURCE)

    def on_host_returned(self) -> None:
        if self.live and isinstance(self.live.problem, UnavailableError):
            self.live.rebuild()

    def on_descendant_focus(self) -> None:
        if self.live and self.workspace.script.value is not self.live.script:
            self._publish(self.live)

    def _choose_kernel_of(self, live: LiveScript, case: Case) -> None:
        """Chooses the one that is at fault, or else the test's first."""
        own = [one for one in (live.shown.kernels if live.shown else ()) if one.index in case.kernels]
        if own and not live.stale:
            live.choose(next((one for one in own if one.error or one.check.status == "fail"), own[0]))

    def _begin(self, script: Script) -> LiveScript:
        if self.unsaved:
            raise KtuiError("The Kernel pane has unsaved edits.", "Save or drop them first.")
        if self.live:
            self.live.stop()
        self.location = script.location
        self.comparing.stop()
        self.live = LiveScript(self, script, self._draw)
        self.show_body()
        return self.live

    def _require(self) -> LiveScript:
        if self.live is None:
            raise KtuiError("No script is open.", f"{self.key('open')} opens one.")
        return self.live

    def _require_simulated(self) -> LiveScript:
        live = self._require()
        live.require_file()
        if live.is_program:
            raise KtuiError("A program is not simulated.", f"{self.key('profile')} measures its accesses.")
        return live

    def _active_view(self) -> LineView:
        view = self._tabs.views[self._tabs.active]
        return view if isinstance(view, LineView) else self._source.view

    def _go_to_line(self, line: int) -> None:
        self._source.view.go_to(line - 1)
        self._draw_layout()
        view = self._active_view()
        if (
            isinstance(view.source, LinkedLines | Dataflow)
            and (row := view.source.first_row_of(line)) is not None
        ):
            view.go_to(row)

    def _step_operation(self, step: int) -> None:
        kernel = self._require().kernel
        lines = sorted({operation.line for operation in kernel.operations})[::step] if kernel else []
        if lines:
            line = next((line for line in lines if (line - self._source.line) * step > 0), lines[0])
            self._source.view.go_to(line - 1, by_user=True)
            self._go_to_line(line)

    def _hand_over(self, scope: str, name: str) -> None:
        self._require().require_file()
        slots = frame_of(self.app).slots
        action = next(action for action in TABLE if (action.scope, action.name) == (scope, name))
        slots.bring(scope, lambda pane: dispatch.perform(pane, action), beside=slots.has_room)

    def _draw(self) -> None:
        live = self.live
        if live is None:
            return
        host = live.script.host or live.script.location.host
        self._source.update(live)
        self.set_title(
            " · ".join([posixpath.basename(self._source.path), *([host] if host != LOCAL else [])])
        )
        if live.latest or live.shown or not live.building:
            self._draw_build(live)
        elif live.is_program:
            self._status.show([("Compiling…", "muted")])
        else:
            self._status.show([(f"Starting {language_titles()}…", "muted")])
        twins = frame_of(self.app).slots.named(self.scope)
        owner = self.workspace.script.value
        if len(twins) == 1 or frame_of(self.app).slots.focused_pane is self or owner is live.script:
            self._publish(live)

    def _draw_build(self, live: LiveScript) -> None:
        # Imported with the first build, which has loaded what they need off the UI thread.
        from ktui.ui.panes.kernel.history import HistoryView
        from ktui.ui.panes.kernel.status import status_lines
        from ktui.ui.panes.kernel.views import BuildViews, stages_of

        self._status.show(*status_lines(live, self.key))
        if live.only_defines_kernels and not live.has_offered:
            live.has_offered = True
            choosing.offer_users(self, live.script.location)
        kernel = live.kernel if live.kernel and live.kernel.binary else live.kernel_in(live.previous)
        listings = list(kernel.binary.listings) if kernel and kernel.binary else []
        lowered = live.kernel if live.kernel and live.kernel.source else live.kernel_in(live.previous)
        stages = list(stages_of(lowered)) if lowered else []
        generated = stages if stages or live.is_program else _MADE[:2]
        titles = [SOURCE, *generated, *listings, *_MADE[2:], KERNELS]
        if self.comparing.is_on:
            titles.insert(-2, COMPARE)
        tested = next((build for build in (live.latest, live.shown) if build and build.cases), None)
        if tested:
            titles.insert(1, TESTS)
        if live.shows_layouts:
            titles.insert(1, LAYOUT)
        if live.has_curve or (live.kernel and live.kernel.curve):
            titles.append(SIZES)
        if not live.frozen:
            titles.append(HISTORY)
        self._history = self._history or HistoryView(self, lambda: self.unsaved)
        if titles != self._tabs.titles:
            tables: dict[str, Widget] = {KERNELS: self._kernels, TESTS: self._tests, HISTORY: self._history}
            self._tabs.offer(
                titles, {title: tables[title] if title in tables else LineView() for title in titles}
            )
        self._views = self._views or BuildViews(self)
        if self._tabs.active == KERNELS:
            columns = PROGRAM_COLUMNS if live.is_program else KERNEL_COLUMNS
            self._kernels.set_items(live.shown.kernels if live.shown else (), columns=columns)
        elif self._tabs.active == TESTS and tested:
            self._tests.set_items(tested.cases, columns=case_columns(tested))
        elif self._tabs.active == LAYOUT:
            self._draw_layout()
        elif self._tabs.active == COMPARE:
            self.comparing.fill(self._active_view(), live)
        elif self._tabs.active == HISTORY:
            self._history.update(live)
        elif self._tabs.active != SOURCE:
            self._views.fill(self._tabs.active, self._active_view(), live)

    def _draw_layout(self) -> None:
        if self._layout_tab and self.live and self._tabs.active == LAYOUT:
            self._layout_tab.show(self.live, self._source.line, self._source.text)

    def _publish(self, live: LiveScript) -> None:
        workspace, kernel = self.workspace, live.kernel
        workspace.previous_kernel = live.kernel_in(live.previous)
        workspace.live_report = live.reports.get(kernel.index) if kernel and not live.stale else None
        if workspace.script.value is not live.script:
            workspace.script.set(live.script)
        if workspace.build.value is not live.shown:
            workspace.build.set(live.shown)
        if workspace.kernel.value is not kernel:
            workspace.kernel.set(kernel)
        chosen: list[Span] = (
            [(" ▸ ", "muted"), (kernel.name, "strong"), (f" · {kernel.target}", "")] if kernel else []
        )
        workspace.script_status.set([(live.script.label, ""), *chosen])
        watching = ("runs on save ●", "good") if live.runs_on_save else ("watching ●", "accent")
        state = (
            ("saved build", "muted")
            if live.frozen
            else ("runs paused ‖", "warning")
            if live.paused
            else watching
        )
        workspace.watch_status.set([("stale · " if live.stale and kernel else "", "warning"), state])


PANE = KernelPane
