"""The app as those see it who arrange panes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from textual.app import App

from ktui.model.location import Location
from ktui.model.script import Script
from ktui.model.subject import Entry
from ktui.ui.shell.background import Background
from ktui.ui.shell.base_app import BaseApp
from ktui.ui.shell.slots import Slots
from ktui.workbench.bench import Bench


@dataclass(frozen=True)
class StartUp:
    """What the command line asked for."""

    locations: tuple[Location, ...] = ()
    script: Script = field(default_factory=lambda: Script(Location("")))
    """The options for any script among `locations`."""
    run_at_once: bool = False
    folder: Location | None = None
    """Where the file opener looks. By default the working directory."""
    entries: Mapping[str, Entry] = field(default_factory=dict)
    """The test or the module that was named, by the name of its file."""


class AppFrame(BaseApp, inherit_bindings=False):
    def __init__(self, bench: Bench, start_up: StartUp, contain_bugs: bool) -> None:
        super().__init__(bench, contain_bugs)
        self.start_up = start_up
        self.project: Location | None = None
        """The folder that was last opened as a project."""
        self.slots = Slots()
        self.background = Background(self.slots)

    def show_pane(self, name: str) -> None:
        self.slots.show(name)


def frame_of(app: App[Any]) -> AppFrame:
    return cast(AppFrame, app)
