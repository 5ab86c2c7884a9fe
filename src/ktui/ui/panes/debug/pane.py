"""A program under its vendor's GDB: where it is, and the lanes of what is watched."""

import contextlib
import queue
from collections.abc import Callable, Iterable
from dataclasses import replace

from textual.widget import Widget

from ktui.languages.registry import is_program
from ktui.model.debug import FORMATS, DebugRequest, DebugState, Motion, Watch, Wave
from ktui.model.errors import KtuiError
from ktui.model.location import Place
from ktui.model.task import Task
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.dialogs.questions import confirm, prompt
from ktui.ui.panes.debug import launching
from ktui.ui.panes.debug.orders import Order, Orders, Source
from ktui.ui.panes.debug.stepping import Stepping
from ktui.ui.panes.debug.views import DebugViews
from ktui.ui.panes.debug.watch_lines import shown_format
from ktui.ui.shell.pane import Pane
from ktui.ui.widgets.line_view import LineView
from ktui.workbench.debug import store
from ktui.workbench.debug.session import DebugSession, debugger_names


class DebugPane(Pane):
    scope = "debug"

    def __init__(self) -> None:
        super().__init__()
        self.session: DebugSession | None = None
        self.state = DebugState("ended")
        self.views = DebugViews()
        self._stepping = Stepping(self, self._show_stepping, self._show_idle)
        self._stepping.display = False
        self._remembered = store.Remembered()
        self._remembers_breakpoints = True
        self._output: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._new_watch: str | None = None

    def compose_body(self) -> Iterable[Widget]:
        yield self.views
        yield self._stepping

    def start(self) -> None:
        self._orders = self._new_orders()
        self.listen(self.workspace.assembly, lambda _: self._orders.read_again())
        try:
            self._remembered = store.recall()
        except KtuiError as error:
            self.warn(error)
        self._show_idle()

    def on_unmount(self) -> None:
        self._orders.stop()
        if self.session:
            self.session.close()

    def action_run(self) -> None:
        if self.session and self.session.status != "ended":
            self._resume("continue")
        else:
            self.action_options()

    def action_options(self) -> None:
        launching.ask(self, self._remembered, False, self._launch)

    def action_build(self) -> None:
        from ktui.workbench.debug.programs import debug_request

        script, kernel = self.workspace.script.value, self.workspace.kernel.value
        if script is None or not is_program(script.location.path):
            raise KtuiError(
                "The Kernel pane has no .cu or .hip file.",
                f"{self.key('run')} starts any other program.",
            )
        self.work(
            "Building for the debugger",
            lambda task: debug_request(self.bench, script, kernel, task),
            lambda request: self._launch(request, script.label, is_remembered=False),
        )

    def action_simulate(self) -> None:
        if self.session:
            raise KtuiError(
                "A program is being debugged.", f"Press {self.key('debug.end')} to end that first."
            )
        self._stepping.record()

    def _show_stepping(self) -> None:
        self.views.display, self._stepping.display = False, True
        self.show_body()
        if self.is_current:
            self.take_focus()

    def action_attach(self) -> None:
        launching.ask(self, self._remembered, True, self._launch)

    def action_next(self) -> None:
        has_lines = self.views.tabs.active != "Instructions" and self.state.stack and self.state.stack[0].line
        self._resume("over" if has_lines else "instruction")

    def action_step_instruction(self) -> None:
        self._resume("instruction")

    def action_step_into(self) -> None:
        self._resume("into")

    def action_step_out(self) -> None:
        self._resume("out")

    def action_pause(self) -> None:
        if self._require_session().status != "running":
            raise KtuiError("The program is not running.")
        self._require_session().pause()

    def action_end(self) -> None:
        fate = (
            "Detach, and let the process go on?"
            if self._require_session().request.pid
            else "Kill the program?"
        )
        confirm(self.app, "End debugging", fate, self._end)

    def action_pin(self) -> None:
        if (code := self.views.code_in_view) is None:
            self.action_break_at()
        elif point := code[0].breakpoints.get(code[1]):
            self._order(lambda session: session.remove_breakpoint(point.number))
        else:
            self._order(lambda session: session.add_breakpoint(code[0].locations[code[1]]))

    def action_break_at(self) -> None:
        self._ask(
            "Break at",
            "my_kernel, file.hip:12, *0x7f00 or any of them `if n == 3`",
            DebugSession.add_breakpoint,
        )

    def action_command(self) -> None:
        def execute(session: DebugSession, command: str) -> None:
            self._hear(f"({session.debugger.tool.name}) {command}\n")
            self._hear(session.execute(command))
            self.call_later(self.views.tabs.show, "Console")

        self._ask("Debugger command", "info registers", execute)

    def action_wave(self) -> None:
        def offer(waves: list[Wave]) -> None:
            choices = [Choice(wave.label, wave.id, wave.detail) for wave in waves]
            labels, now = [wave.label for wave in waves], self.state.wave and self.state.wave.label
            current = labels.index(now) if now in labels else 0
            pick(self.app, f"Pick a {session.debugger.unit}", choices, select, typed=str, current=current)

        def select(wave: str) -> None:
            self._order(lambda session: session.select_wave(wave), moves=True)

        session = self._require_session()
        self.work(
            f"Listing {session.debugger.unit}s",
            lambda _: session.waves(),
            offer,
            failed=self.warn,
            group="waves",
        )

    def action_watch(self) -> None:
        def add(text: str) -> None:
            if text.strip():
                self._store_watch(None, Watch(text.strip()))

        prompt(
            self.app,
            "Watch",
            add,
            placeholder="s0, v[0:3], s[s_base:s_base+1], a constant or a GDB expression",
        )

    def action_edit(self) -> None:
        def change(text: str) -> None:
            self._store_watch(
                watch.expression, replace(watch, expression=text.strip()) if text.strip() else None
            )

        watch = self._require_watch()
        prompt(self.app, "Watch", change, watch.expression)

    def action_view(self) -> None:
        watch = self._require_watch()
        following = FORMATS.index(shown_format(watch, self.state.watches.get(watch.expression))) + 1
        self._store_watch(watch.expression, replace(watch, format=FORMATS[following % len(FORMATS)]))

    def action_remove(self) -> None:
        if self.views.watches.has_focus:
            self._store_watch(self._require_watch().expression, None)
        elif self.views.breakpoints.has_focus and (point := self.views.breakpoints.current):
            self._order(lambda session: session.remove_breakpoint(point.number))
        else:
            raise KtuiError("Move to a watch, or to a row of the Breakpoints tab, to remove it.")

    def action_refresh(self) -> None:
        self._order(DebugSession.retry_watches)

    def action_next_tab(self) -> None:
        self.views.tabs.action_next_tab()

    def action_previous_tab(self) -> None:
        self.views.tabs.action_previous_tab()

    def on_line_view_chosen(self, event: LineView.Chosen) -> None:
        if event.view is self.views.watches and self.views.watch_in_view:
            self.action_edit()
        elif event.view is self.views.stack and (row := self.views.stack.current) and self.session:
            self._order(lambda session: session.select_frame(row[0]), moves=True)
            self.views.tabs.show("Source")

    def _require_session(self) -> DebugSession:
        if self.session is None:
            raise KtuiError("Nothing is being debugged.", f"Press {self.key('run')} to start a program.")
        return self.session

    def _require_watch(self) -> Watch:
        if self.session is None or (watch := self.views.watch_in_view) is None:
            raise KtuiError("No watch is in view.", f"Press {self.key('debug.watch')} to add one.")
        return watch

    def _ask(self, title: str, example: str, use: Callable[[DebugSession, str], object]) -> None:
        def answered(text: str) -> None:
            if text.strip() and self.session:
                self._order(lambda session: use(session, text.strip()))

        self._require_session()
        prompt(self.app, title, answered, placeholder=example)

    def _store_watch(self, old: str | None, new: Watch | None) -> None:
        try:
            watches = store.store_watch(old, new)
        except KtuiError as error:
            self.warn(error)
            watches = store.edit_watches(self._remembered.watches, old, new)
        self._remembered = replace(self._remembered, watches=watches)
        if self.session is None:
            self._show_idle()
            return
        self.views.show_watches(watches, self.state, new.expression if new else None)
        if new and new.expression != old:
            self._new_watch = new.expression
            self._orders.read_again()

    def _remember(self, **changes: object) -> None:
        self._remembered = replace(self._remembered, **changes)  # type: ignore[arg-type]
        # A store that cannot be used was reported when the pane opened.
        with contextlib.suppress(KtuiError):
            store.remember(**changes)

    def _launch(self, request: DebugRequest, program: str, is_remembered: bool = True) -> None:
        def connect(task: Task) -> DebugSession:
            orders.symbols.follow(self.workspace.assembly.value, task)
            kernels = orders.symbols.kernels
            return DebugSession(
                self.bench, request, on_text=self._hear, on_halt=halted, kernels=kernels, task=task
            )

        def halted() -> None:
            orders.read_again(moved=True)

        def connected(session: DebugSession) -> None:
            self.session = session
            self.set_title(
                f"{session.debugger.tool.name} · {program if request.command else f'process {request.pid}'}"
            )
            self._show(DebugState("ready"), None, moved=False)
            self.show_body()
            self.work("", lambda task: orders.serve(session, task), lambda _: None, group="serve")
            orders.give(DebugSession.resume if request.command else lambda _: None, moves=True)

        def failed(error: KtuiError) -> None:
            again = f"Press {self.key('run')} or {self.key('debug.attach')} to try again."
            self.show_error(KtuiError(error.cause, f"{error.next_step} {again}".strip(), error.looked_in))

        self._end()
        orders = self._orders = self._new_orders()
        choices = {"folder": request.folder or "", "debugger": request.debugger or ""}
        self._remembers_breakpoints = is_remembered
        if is_remembered:
            self._remember(program=program, breakpoints=request.breakpoints, **choices)
        self.work("Starting the debugger", connect, connected, failed=failed)

    def _end(self) -> None:
        session, self.session = self.session, None
        self.state = DebugState("ended")
        self._orders.stop()
        for group in ("serve", "running", "waves"):
            self.background.cancel(group)
        if session:
            self.work("", lambda _: session.close(), lambda _: None, group=f"close {id(session)}")
        self._show_idle()

    def _resume(self, motion: Motion) -> None:
        def resume(session: DebugSession) -> None:
            session.resume(motion)
            # Keys pressed ahead wait for a step, but not for a run that may never stop.
            session.wait(seconds=0 if motion == "continue" else 0.5)

        self._order(resume)

    def _order(self, order: Order, moves: bool = False) -> None:
        self._require_session()
        self._orders.give(order, moves)

    def _new_orders(self) -> Orders:
        return Orders(self, lambda: self._remembered.watches, self._show)

    def _show(self, state: DebugState, source: Source | None, moved: bool) -> None:
        session = self._require_session()
        if state.status != "stopped":
            state = replace(state, watches=self.state.watches)
        self.state = state
        self.views.show_status(state)
        self.views.show_watches(self._remembered.watches, state, self._new_watch)
        self._new_watch = None
        if state.status == "running":
            if not self.background.running("running"):
                self.work("Running", lambda task: session.wait(task), lambda _: None, group="running")
            return
        self.views.show_code(state, source, moved)
        if state.status == "stopped" and self._remembers_breakpoints:
            kept = (point.location for point in state.breakpoints if point.is_lasting)
            if (breakpoints := tuple(kept)) != self._remembered.breakpoints:
                self._remember(breakpoints=breakpoints)
        if moved and state.frame and state.frame.line:
            self.move_cursor(Place(state.frame.file, state.frame.line))
        if moved and state.status in ("exited", "ended"):
            self.views.tabs.show("Console")

    def _hear(self, text: str) -> None:
        """From any thread."""
        self._output.put(text)
        self.call_later(self._print)

    def _print(self) -> None:
        if texts := [self._output.get() for _ in range(self._output.qsize())]:
            self.views.print("".join(texts))

    def _show_idle(self) -> None:
        watches = ", ".join(watch.expression for watch in self._remembered.watches)
        self.background.cancel("steps")
        self.views.display, self._stepping.display = True, False
        self.set_title()
        self.show_notice(
            "Nothing is being debugged.",
            f"Press {self.key('run')} to start a program, or {self.key('debug.attach')} to attach to one, "
            f"under whichever of {', '.join(debugger_names())} the host has.",
            f"Press {self.key('debug.simulate')} to step through the Kernel pane's kernel in the simulator, "
            "which needs no device.",
            f"Watches kept: {watches}" if watches else "",
            f"Watches can use the symbols of the file in the Assembly pane ({self.key('show_assembly')}).",
        )


PANE = DebugPane
