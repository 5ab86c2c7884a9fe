"""What a pane offers to its parts. Each part adds a protocol for the little more that it needs."""

from collections.abc import Callable
from typing import Any, ClassVar, Protocol, TypeVar

from textual.app import App

from ktui.model.errors import KtuiError
from ktui.model.location import Location, Place
from ktui.model.task import Task
from ktui.model.text import Span
from ktui.ui.shell.background import Background
from ktui.ui.shell.base_app import BaseApp
from ktui.ui.shell.workspace import Workspace
from ktui.workbench.bench import Bench

T = TypeVar("T")


class PaneServices(Protocol):
    """`Pane` documents each of these."""

    scope: ClassVar[str]
    location: Location | None
    background: Background

    @property
    def app(self) -> App[Any]: ...

    @property
    def ktui(self) -> BaseApp: ...

    @property
    def bench(self) -> Bench: ...

    @property
    def workspace(self) -> Workspace: ...

    def key(self, action_id: str) -> str: ...

    def open(self, location: Location) -> None: ...

    def work(
        self,
        label: str,
        function: Callable[[Task], T],
        done: Callable[[T], object],
        *,
        failed: Callable[[KtuiError], object] | None = None,
        group: str = "main",
    ) -> Task: ...

    def warn(self, error: KtuiError) -> None: ...

    def move_cursor(self, place: Place) -> None: ...

    def set_title(self, detail: str = "", *extras: str) -> None: ...

    def show_notice(self, title: str, *paragraphs: str | list[Span], role: str = "heading") -> None: ...

    def take_focus(self) -> None: ...
