"""What any widget may ask of the app. It knows nothing of panes, so that they can be built from widgets."""

import logging
from collections.abc import Callable
from typing import Literal, cast

from textual.actions import SkipAction
from textual.app import App
from textual.dom import DOMNode

from ktui.model.errors import KtuiError
from ktui.model.location import Location
from ktui.model.text import plural, printable
from ktui.storage.folders import state_folder
from ktui.ui.actions import Keymap
from ktui.ui.shell import clipboard
from ktui.ui.shell.themes import Palette
from ktui.ui.shell.workspace import Workspace
from ktui.workbench.bench import Bench

LOG_NAME = "ktui.log"


class BaseApp(App[None], inherit_bindings=False):
    palette: Palette

    def __init__(self, bench: Bench, contain_bugs: bool) -> None:
        super().__init__()
        self.bench = bench
        self.keymap = Keymap(bench.config)
        self.workspace = Workspace(bench.config.host)
        self._contain_bugs = contain_bugs

    def open(self, location: Location, beside: bool = False) -> None:
        """Shows a file in the pane for its kind, asking first if that would run it."""
        raise NotImplementedError

    def show_pane(self, name: str) -> None:
        raise NotImplementedError

    def refresh_bars(self) -> None:
        raise NotImplementedError

    def say(self, message: str, severity: Literal["information", "warning", "error"] = "information") -> None:
        self.clear_notifications()
        seconds = 3 if severity == "information" else 10
        self.notify(printable(message), severity=severity, timeout=seconds, markup=False)

    def copy(self, text: str) -> None:
        clipboard.copy(self, text)
        self.say(f"Copied {plural(len(text.splitlines()), 'line')}.")

    def attempt(self, action: Callable[[], object]) -> None:
        """Tells the user of a failure instead of raising it."""
        try:
            action()
        except KtuiError as error:
            self.say(str(error), "warning")
        except SkipAction:
            raise
        except Exception as error:
            self.say(str(self.report_bug(error)), "error")

    def report_bug(self, error: Exception) -> KtuiError:
        """Logs an unexpected exception, and words it for the user."""
        if not self._contain_bugs:
            raise error
        logging.getLogger(__name__).error("Internal error", exc_info=error)
        return KtuiError(
            f"Internal error: {type(error).__name__}: {error}",
            f"The details are in {state_folder() / LOG_NAME}.",
        )


def app_of(node: DOMNode) -> BaseApp:
    return cast(BaseApp, node.app)
