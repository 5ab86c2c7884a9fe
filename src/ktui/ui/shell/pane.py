"""What every pane builds on."""

from collections.abc import Callable, Iterable
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widget import Widget

from ktui.model.errors import KtuiError
from ktui.model.location import Location, Place
from ktui.model.task import Task
from ktui.model.text import Span, one_line
from ktui.ui.panes import BY_NAME
from ktui.ui.shell.background import Background
from ktui.ui.shell.base_app import BaseApp, app_of
from ktui.ui.shell.workspace import Shared, Workspace
from ktui.ui.widgets.phrases import fitted_title
from ktui.ui.widgets.text import Notice
from ktui.workbench.bench import Bench

T = TypeVar("T")

NARROW_COLUMNS = 100
_TITLE_FRAME = 6


class Pane(Vertical):
    """Has the class `-narrow` below `NARROW_COLUMNS`. It stays mounted, with its state, while hidden."""

    scope: ClassVar[str]
    """Its name in `PANES`, and the scope of its actions."""

    DEFAULT_CSS = """
    Pane { border: round $border-blurred; border-subtitle-color: $warning; }
    Pane > .body { height: 1fr; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.location: Location | None = None
        """The file that it shows."""
        self.background = Background(self, self._show_status)
        self._notice = Notice()
        self._notice.display = False
        self._body = Vertical(classes="body")
        self._stop_listening: list[Callable[[], None]] = []
        self._seen_place: Place | None = None
        self._last_focus: Widget | None = None
        self._twin_hint = ""
        self.is_current = False
        """Whether it is in the focused slot. The slots set this, and `when_entered`."""
        self.when_entered: Callable[[Pane], None] = lambda _: None
        self.set_title()

    def compose_body(self) -> Iterable[Widget]:
        return ()

    def start(self) -> None:
        """It is called once, when its widgets are mounted, before any `open`."""

    def open(self, location: Location) -> None:
        """Shows a file of its kind. `self.location` is already set."""

    def shown(self) -> None:
        """It is called each time that it comes on screen, after any `open` that brought it there."""

    def follow(self, place: Place) -> None:
        """Moves to where another pane put the cursor."""

    @property
    def unsaved(self) -> bool:
        """Whether closing it would lose the user's typing."""
        return False

    @property
    def is_empty(self) -> bool:
        """It has nothing to show, and no failure to put right."""
        return self.location is None and self._notice.display and not self._notice.is_failure

    @property
    def ktui(self) -> BaseApp:
        return app_of(self)

    @property
    def bench(self) -> Bench:
        return self.ktui.bench

    @property
    def workspace(self) -> Workspace:
        return self.ktui.workspace

    def key(self, action_id: str) -> str:
        return self.ktui.keymap.label(action_id)

    def set_title(self, detail: str = "", *extras: str) -> None:
        """`extras` are shown as far as there is room."""
        self._title_parts = (detail, *extras)
        name, width = BY_NAME[self.scope].title, self.outer_size.width - _TITLE_FRAME
        self.border_title = Content(fitted_title(name, detail, extras, self._twin_hint, width))

    def work(
        self,
        label: str,
        function: Callable[[Task], T],
        done: Callable[[T], object],
        *,
        failed: Callable[[KtuiError], object] | None = None,
        group: str = "main",
    ) -> Task:
        """Runs `function` in a thread. By default a failure takes the place of the pane's body."""
        return self.background.start(label, function, done, failed or self.show_error, group)

    def listen(self, shared: Shared[T], listener: Callable[[T], object]) -> None:
        """Calls `listener` with the value now, and after each change."""

        def relay(value: T) -> None:
            self.call_later(listener, value)

        self._stop_listening.append(shared.listen(relay))
        listener(shared.value)

    def move_cursor(self, place: Place) -> None:
        """Tells the other panes where the user went."""
        self._seen_place = place
        self.workspace.cursor.set(place)

    def show_notice(self, title: str, *paragraphs: str | list[Span], role: str = "heading") -> None:
        """Replaces the body with what is missing and how to get it."""
        self._notice.explain(title, paragraphs, role)
        self._switch(notice=True)
        self.ktui.refresh_bars()  # A failure and an empty pane offer different keys.

    def show_error(self, error: KtuiError) -> None:
        places = "Looked in:\n  " + "\n  ".join(error.looked_in) if error.looked_in else ""
        self.show_notice(error.cause, places, error.next_step, role="error")

    def warn(self, error: KtuiError) -> None:
        """Tells of a failure that should leave the body in place."""
        self.ktui.say(str(error), "warning")

    def show_body(self) -> None:
        self._switch(notice=False)

    def take_focus(self) -> None:
        usable = [w for w in self.query("*") if w.can_focus and all(n.display for n in w.ancestors_with_self)]
        self.screen.set_focus(self._last_focus if self._last_focus in usable else next(iter(usable), None))

    def show_twins(self, twins: list["Pane"]) -> None:
        """Says so in the title if another pane of its name is out of sight."""
        hint = f"{twins.index(self) + 1}/{len(twins)}, {self.key(f'show_{self.scope}')} switches"
        self._twin_hint = "" if all(twin.display for twin in twins) else hint
        self.set_title(*self._title_parts)

    def show_focus(self, focused: bool) -> None:
        """Not by `:focus-within`, for which Textual restyles every widget inside at each move."""
        colours = self.ktui.palette.colours
        self.styles.border = ("round", colours["primary" if focused else "border"])
        self.styles.border_title_color = colours["primary" if focused else "foreground"]
        self.styles.border_title_style = "bold" if focused else "none"

    def catch_up(self) -> None:
        place = self.workspace.cursor.value
        if self.display and place is not None and place is not self._seen_place:
            self._seen_place = place
            self.follow(place)

    def compose(self) -> ComposeResult:
        yield self._notice
        with self._body:
            yield from self.compose_body()

    def on_mount(self) -> None:
        self.start()
        self._stop_listening.append(self.workspace.cursor.listen(self._cursor_moved))

    def on_unmount(self) -> None:
        self.background.close()
        for stop in self._stop_listening:
            stop()

    def on_resize(self) -> None:
        self.set_class(self.size.width < NARROW_COLUMNS, "-narrow")
        self.set_title(*self._title_parts)

    def on_descendant_focus(self) -> None:
        focused = self.screen.focused
        if focused is not None and self in focused.ancestors:
            self._last_focus = focused
            self.when_entered(self)

    def _cursor_moved(self, _: Place | None) -> None:
        self.call_later(self.catch_up)

    def _switch(self, notice: bool) -> None:
        if self._notice.display != notice:
            self._notice.display, self._body.display = notice, not notice
            if self.is_current:
                self.take_focus()
            self.ktui.refresh_bars()

    def _show_status(self, status: str) -> None:
        self.border_subtitle = (
            Content(one_line(f"{status}… {self.key('cancel')} cancels")) if status else None
        )
