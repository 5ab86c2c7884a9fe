"""Several views in one place, under a one-line bar."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.message import Message
from textual.widget import Widget

from ktui.model.text import Span
from ktui.ui.shell.base_app import app_of
from ktui.ui.widgets.lines import span_width


class _TabBar(Widget):
    DEFAULT_CSS = "_TabBar { height: 1; background: $surface; text-wrap: nowrap; text-overflow: clip; }"

    def __init__(self, tabs: "Tabs") -> None:
        super().__init__()
        self._tabs = tabs

    def _in_view(self) -> list[str]:
        titles = list(self._tabs.titles)
        while len(titles) > 1 and sum(cell_len(title) + 2 for title in titles) + 2 > self.size.width:
            active = titles.index(self._tabs.active)
            titles.pop(0 if active >= len(titles) / 2 else -1)
        return titles

    def render(self) -> Text:
        titles, every = self._in_view(), self._tabs.titles
        spans: list[Span] = [(" " if titles[0] == every[0] else "‹", "key")]
        spans += [
            (f" {title} ", "heading reverse" if title == self._tabs.active else "muted") for title in titles
        ]
        spans.append((" " if titles[-1] == every[-1] else "›", "key"))
        app = app_of(self)
        # A narrow footer has no room for these keys.
        keys = f"{app.keymap.label('previous_tab')} {app.keymap.label('next_tab')}"
        hint = [(keys, "key"), (" tabs ", "muted")]
        if span_width([*spans, *hint]) > self.size.width:
            del hint[1:]
        room = self.size.width - span_width([*spans, *hint])
        if len(every) > 1 and room >= 0:
            spans += [(" " * room, ""), *hint]
        return app.palette.text(spans, "bar")

    def on_click(self, event: events.Click) -> None:
        right_edge = 1
        for title in self._in_view():
            right_edge += cell_len(title) + 2
            if event.x < right_edge:
                self._tabs.show(title, focus=True)
                return


class Tabs(Vertical):
    scope: ClassVar[str] = "tabs"
    DEFAULT_CSS = "Tabs { height: 1fr; width: 1fr; }"

    @dataclass
    class Changed(Message):
        tabs: "Tabs"
        title: str

        @property
        def control(self) -> "Tabs":
            return self.tabs

    def __init__(self, views: Mapping[str, Widget], *, id: str | None = None) -> None:
        """Each view is, or holds, a widget that can take the focus."""
        super().__init__(id=id)
        self.views = dict(views)
        self.titles = list(views)
        """The tabs on offer."""
        self.active = self.titles[0]
        self._bar = _TabBar(self)
        for title, view in views.items():
            view.display = title == self.active

    def compose(self) -> ComposeResult:
        yield self._bar
        yield from self.views.values()

    def offer(self, titles: list[str], new_views: Mapping[str, Widget] | None = None) -> None:
        """Limits the bar to `titles`, after adding any of `new_views` that it lacks."""
        for title, view in (new_views or {}).items():
            if title not in self.views:
                view.display = False
                self.views[title] = view
                self.mount(view)
        self.titles = titles
        self.show(self.active if self.active in titles else titles[0])

    def show(self, title: str, focus: bool = False) -> None:
        self._bar.refresh()
        view, changed = self.views[title], title != self.active
        focus = focus or (changed and self.is_mounted and self.has_focus_within)
        self.views[self.active].display = False
        self.active, view.display = title, True
        if focus:
            inside = (w for w in (view, *view.query("*")) if w.can_focus and w.display)
            self.screen.set_focus(next(inside, None))
        if changed:
            self.post_message(self.Changed(self, title))

    def action_next_tab(self) -> None:
        self.show(self.titles[(self.titles.index(self.active) + 1) % len(self.titles)])

    def action_previous_tab(self) -> None:
        self.show(self.titles[self.titles.index(self.active) - 1])
