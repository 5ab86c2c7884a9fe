"""Keeps the header's account of the hosts up to date, and tells of a link that drops or comes back."""

from textual.message import Message

from ktui.model.hosts import LinkStatus, Prompt
from ktui.model.location import LOCAL
from ktui.model.task import Task
from ktui.model.text import Span, one_line
from ktui.ui.hosts import device_status
from ktui.ui.shell.frame import AppFrame, frame_of
from ktui.ui.widgets.text import Notice

STATE_LABELS: dict[str, Span] = {
    "idle": ("", ""),
    "connecting": ("connecting…", "warning"),
    "connected": ("connected", "good"),
    "silent": ("! not answering", "warning"),
    "reconnecting": ("✗ reconnecting…", "error"),
    "failed": ("✗ not connected", "error"),
}
_CALM = ("idle", "connected")


class HostReturned(Message, bubble=False):
    """Sent to every pane when a link is back, for work that failed without it: `on_host_returned`."""

    def __init__(self, host: str) -> None:
        super().__init__()
        self.host = host


class _Waiting(Notice):
    """Fills the screen while the first file's host connects, before its kind, and so its pane, is known."""

    DEFAULT_CSS = "_Waiting { width: 1fr; border: round $primary; }"

    def on_mount(self) -> None:
        self.set_interval(0.02, self._give_way)

    def _give_way(self) -> None:
        if frame_of(self.app).slots.placed:
            self.display = False
            self.remove()


class HostMonitor:
    def __init__(self, app: AppFrame) -> None:
        self._app = app
        self._statuses = {host.name: host.status for host in app.bench.hosts_in_use()}
        self._figures = device_status.monitor_of(app).figures
        self._waiting: _Waiting | None = None
        self._figures.listen(lambda _: self._draw())
        app.workspace.host.listen(lambda _: self._draw())
        self._draw()

    def post_status(self, name: str, status: LinkStatus) -> None:
        self._app.call_later(self._take, name, status)

    def ask(self, prompt: Prompt, task: Task) -> str | None:
        from ktui.ui.hosts.login import ask_in_dialog

        return ask_in_dialog(self._app, prompt, task)

    def _take(self, name: str, status: LinkStatus) -> None:
        before = self._statuses.get(name, LinkStatus())
        self._statuses[name] = status
        self._draw()
        if status.state == "connecting" and name != LOCAL and not self._app.slots.placed:
            self._show_waiting(name, status)
        if status.state != before.state:
            self._announce(name, before, status)
        if status.state == "connected" and before.error:
            for pane in self._app.slots.panes:
                pane.post_message(HostReturned(name))

    def _announce(self, name: str, before: LinkStatus, status: LinkStatus) -> None:
        say, key = self._app.say, self._app.keymap.label("hosts")
        if status.error and before.state in ("connected", "silent", "reconnecting"):
            then = "Reconnecting." if status.state == "reconnecting" else f"{key} connects again."
            say(f"{status.error.cause}\n{then}", "warning")
        elif status.state == "connected" and status.detail:
            say(f"{status.detail}\nYour ssh settings or your answer allowed it.", "warning")
        elif status.state == "connected" and before.state == "reconnecting":
            say(f"Reconnected to {name}.")

    def _show_waiting(self, name: str, status: LinkStatus) -> None:
        if self._waiting is None:
            self._waiting = _Waiting()
            self._app.slots.mount(self._waiting)
        hint = f"{self._app.keymap.label('quit')} gives up and quits."
        self._waiting.explain(f"Connecting to {name}…", (status.detail, hint), "heading")

    def _draw(self) -> None:
        """A host in trouble comes first, because a narrow header loses its end."""
        current = self._app.workspace.host.value
        others = {name: s for name, s in self._statuses.items() if name not in (current, LOCAL)}
        parts = [self._describe(name) for name, status in others.items() if status.state not in _CALM]
        parts.append(self._describe(current))
        if beside := [name for name, status in others.items() if status.state == "connected"]:
            parts[-1].append((one_line(f" +{' +'.join(beside)}"), "muted"))
        if self._figures.value and self._statuses.get(current, LinkStatus()).state in _CALM:
            parts.append(self._figures.value)
        spans = [span for part in parts for span in ((" · ", "muted"), *part)]
        self._app.workspace.host_status.set(spans[1:])

    def _describe(self, name: str) -> list[Span]:
        status = self._statuses.get(name, LinkStatus())
        state = status.state
        if state in _CALM or (name == LOCAL and state == "connecting"):
            return [(one_line(name), "")]
        label, role = STATE_LABELS[state]
        hint = f" ({self._app.keymap.label('hosts')})" if state == "failed" else ""
        detail = f" {status.detail[:50]}" if state == "connecting" and status.detail else ""
        return [(one_line(f"{name} {label}{hint}"), role), (one_line(detail), "muted")]


def attach(app: AppFrame) -> None:
    named = {location.host for location in app.start_up.locations}
    if len(named) == 1 and app.workspace.host.value == LOCAL and named != {LOCAL}:
        app.workspace.host.set(named.pop())
    monitor = HostMonitor(app)
    app.bench.attendant.prompter, app.bench.attendant.on_status = monitor.ask, monitor.post_status
