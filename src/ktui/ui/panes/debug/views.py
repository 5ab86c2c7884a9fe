"""The widgets that show a debugger's state."""

from collections import deque
from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from ktui.model.debug import Breakpoint, DebugState, Frame, Watch
from ktui.model.text import Span
from ktui.ui.panes.debug.code_lines import CodeLines, describe_frame, instruction_lines, source_lines
from ktui.ui.panes.debug.watch_lines import WatchLines
from ktui.ui.shell.base_app import app_of
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import SpanLines
from ktui.ui.widgets.table import Column, TableView
from ktui.ui.widgets.tabs import Tabs
from ktui.ui.widgets.text import SpanText

CONSOLE_LINES = 5000
_CONSOLE_COLUMNS = 4000
_WIDE_COLUMNS = 150
_NOT_STOPPED = "The program is not stopped anywhere."
_STATUS_ROLES = {"stopped": "warning bold", "running": "good bold"}


class StackTable(TableView[tuple[int, Frame]]):
    scope: ClassVar[str] = "debug_stack"

    def __init__(self) -> None:
        self.level = 0
        super().__init__(
            [
                Column("", lambda row: [("→" if row[0] == self.level else "", "warning bold")]),
                Column("#", lambda row: str(row[0]), lambda row: row[0], right=True),
                Column("Frame", lambda row: describe_frame(row[1]), shrink_to=20),
            ]
        )


class DebugViews(Vertical):
    DEFAULT_CSS = """
    DebugViews #status { max-height: 2; }
    DebugViews #watches { border-top: solid $border-blurred; }
    DebugViews.-wide > Container { layout: horizontal; }
    DebugViews.-wide #watches { border-top: none; border-left: solid $border-blurred; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.source, self.instructions = LineView(), LineView()
        self.console = LineView(_remark("What the program and the debugger print comes here."))
        self.stack = StackTable()
        self.breakpoints = TableView[Breakpoint](
            [
                Column("#", lambda point: point.number),
                Column("Hits", lambda point: str(point.hits), lambda point: point.hits, right=True),
                Column("Where", lambda point: describe_frame(point.places[0]) if point.places else "pending"),
                Column("As set", lambda point: point.location, shrink_to=10),
            ]
        )
        self.watches = LineView(id="watches")
        self.tabs = Tabs(
            {
                "Source": self.source,
                "Instructions": self.instructions,
                "Breakpoints": self.breakpoints,
                "Stack": self.stack,
                "Console": self.console,
            }
        )
        self._status = SpanText(id="status")
        self._printed: deque[str] = deque([""], maxlen=CONSOLE_LINES)

    def compose(self) -> ComposeResult:
        yield self._status
        yield Container(self.tabs, self.watches)

    def on_resize(self) -> None:
        self.set_class(self.size.width >= _WIDE_COLUMNS, "-wide")

    @property
    def watch_in_view(self) -> Watch | None:
        lines = self.watches.source
        return lines.watch_at(self.watches.cursor) if isinstance(lines, WatchLines) else None

    @property
    def code_in_view(self) -> tuple[CodeLines, int] | None:
        view = self.tabs.views[self.tabs.active]
        if isinstance(view, LineView) and isinstance(view.source, CodeLines):
            return view.source, view.cursor
        return None

    def show_status(self, state: DebugState) -> None:
        key = app_of(self).keymap.label
        hint = {"running": f"{key('debug.pause')} pauses", "exited": f"{key('run')} starts it again"}
        head = state.reason if state.status == "exited" else state.status
        facts = (
            "" if state.reason == head else state.reason,
            state.wave.label if state.wave else "",
            f"frame {state.level}" if state.level else "",
            describe_frame(state.frame) if state.frame else "",
            hint.get(state.status, ""),
        )
        details = "".join(f" · {fact}" for fact in facts if fact)
        self._status.show([(head, _STATUS_ROLES.get(state.status, "strong")), (details, "")])

    def show_code(self, state: DebugState, source: tuple[str, str] | None, moved: bool) -> None:
        """`source` is a path and its text. `moved` brings the cursors to where the program is."""
        key = app_of(self).keymap.label
        self.breakpoints.set_items(state.breakpoints)
        if not state.breakpoints:
            hint = f"There are none. {key('pin')} sets one on a line, and {key('debug.break_at')} by name."
            self.breakpoints.show(_remark(hint))
        self.stack.level = state.level
        self.stack.set_items(list(enumerate(state.stack)))
        if not state.stack:
            self.stack.show(_remark(_NOT_STOPPED))
        elif moved:
            self.stack.select(lambda row: row[0] == state.level)
        file = state.frame and state.frame.file
        why = (
            f"{file} cannot be read on the host."
            if file
            else "This code has no line information: build it with -g."
        )
        idle = "" if state.stack else _NOT_STOPPED
        for view, lines, reason in (
            (self.source, source and source_lines(*source, state), why),
            (
                self.instructions,
                state.instructions and instruction_lines(state),
                "The debugger lists none here.",
            ),
        ):
            view.show(lines or _remark(idle or reason), keep_position=True)
            if lines and moved and lines.current is not None:
                view.go_to(lines.current)
        if moved and state.instructions and not source and self.tabs.active == "Source":
            self.tabs.show("Instructions")

    def show_watches(self, watches: Sequence[Watch], state: DebugState, at: str | None = None) -> None:
        key, wave = app_of(self).keymap.label, state.wave
        hint = (
            "* changed" if watches else f"{key('debug.watch')} adds one, such as v0, s[0:3] or an expression"
        )
        if watches and state.status != "stopped":
            hint = "as at the last stop" if state.watches else "read at each stop"
        elif wave and wave.active is not None:
            idle = " · (inactive)" if len(wave.active) < len(wave.lanes) else ""
            hint += f"{idle} · {len(wave.active)} of {len(wave.lanes)} lanes active"
        heading: list[Span] = [("Watches", "heading"), (f"  {hint}", "muted")]
        lines = WatchLines(watches, state.watches, wave, heading)
        self.watches.show(lines, keep_position=True)
        if at:
            self.watches.go_to(lines.row_of(at))

    def print(self, text: str) -> None:
        lines = (self._printed.pop() + text.replace("\r\n", "\n")).split("\n")
        self._printed.extend(line[:_CONSOLE_COLUMNS] for line in lines)
        was_at_end = self.console.cursor >= len(self.console.source) - 1
        self.console.show(SpanLines([[(line, "")] for line in self._printed]), keep_position=True)
        if was_at_end:
            self.console.go_to(len(self._printed), centre=False)


def _remark(text: str) -> SpanLines:
    return SpanLines([[(text, "muted")]])
