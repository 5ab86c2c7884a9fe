"""The lines above and below the panes."""

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.widget import Widget

from ktui.model.text import Span
from ktui.ui.access import app_of
from ktui.ui.actions import Action, key_label
from ktui.ui.dispatch import reachable
from ktui.ui.panes import PANES

_ALWAYS_SHOWN = ("help", "quit")


def _width(spans: list[Span]) -> int:
    return sum(cell_len(text) for text, _ in spans)


class Bar(Widget):
    DEFAULT_CSS = "Bar { height: 1; background: $surface; text-wrap: nowrap; text-overflow: ellipsis; }"
    ALLOW_SELECT = False


class StatusBar(Bar):
    def render(self) -> Text:
        app = app_of(self)
        host, script = app.workspace.host_status.value, app.workspace.script_status.value
        right = [(" ", ""), *app.workspace.watch_status.value, (" ", "")]
        room = max(1, self.size.width - _width(right))
        line = app.palette.text([(" ktui  ", "heading"), *host], "bar")
        if script:
            line.truncate(max(16, room - _width(script) - 3), overflow="ellipsis")
            line += app.palette.text([(" · ", "muted"), *script], "bar")
        line.truncate(room, overflow="ellipsis", pad=True)
        return line + app.palette.text(right, "bar")


class PaneBar(Bar):
    def render(self) -> Text:
        return app_of(self).palette.text([span for _, spans in self._tabs() for span in spans], "bar")

    def on_click(self, event: events.Click) -> None:
        right_edge = 0
        for name, spans in self._tabs():
            right_edge += _width(spans)
            if event.x < right_edge:
                app_of(self).slots.show(name)
                return

    def _tabs(self) -> list[tuple[str, list[Span]]]:
        app = app_of(self)
        focused = app.slots.focused_pane and app.slots.focused_pane.scope
        placed = [pane.scope for pane in app.slots.placed]
        # From the roomiest form to the tightest: what follows a title, and how much of it shows.
        for gap, letters in ((" ", 99), ("", 99), ("", 4), ("", 0)):
            tabs: list[tuple[str, list[Span]]] = []
            for pane in PANES:
                key = app.keymap.label(f"show_{pane.name}")
                title = pane.title if gap else pane.short_title or pane.title
                if pane.name == focused:
                    spans = [(f" {key} {title}{gap}", "active")]
                else:
                    role = "strong" if pane.name in placed else "muted"
                    spans = [(f" {key}", "key"), (f" {title[:letters]}".rstrip() + gap, role)]
                tabs.append((pane.name, spans))
            if sum(_width(spans) for _, spans in tabs) <= self.size.width:
                break
        return tabs


class KeyBar(Bar):
    """The most useful keys where the focus is: the pane's first, then its widgets', then the app's."""

    def render(self) -> Text:
        app = app_of(self)
        pane = app.slots.focused_pane
        focused = self.screen.focused or pane or self
        if hint := getattr(focused, "key_hint", None):
            return app.palette.text(hint, "bar")
        by_key: dict[str, Action] = {}
        pane_keys = []
        for node, action in reachable(focused):
            if action.footer and (keys := app.keymap.keys(action)):
                by_key.setdefault(keys[0], action)
                if node is pane:
                    pane_keys.append(keys[0])
        # A pane's key keeps its place even where a widget takes it over.
        entries = [
            (by_key[key], [(f" {key_label(key)}", "key"), (f" {by_key[key].label} ", "")])
            for key in dict.fromkeys([*pane_keys, *by_key])
        ]
        while sum(_width(spans) for _, spans in entries) > self.size.width:
            optional = [entry for entry in entries if entry[0].id not in _ALWAYS_SHOWN]
            if not optional:
                break
            entries.remove(optional[-1])
        return app.palette.text([span for _, spans in entries for span in spans], "bar")
