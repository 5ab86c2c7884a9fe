"""The panes, in the order of their digits. Each is a package here whose `pane` module defines `PANE`."""

import importlib
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PaneEntry:
    name: str
    title: str
    opens: str | None = None
    """The kind of file that it shows."""
    companion: str = "kernel"
    """The pane that a split puts beside it."""
    short_title: str | None = None
    feature: str | None = None
    """The name of its folder, where that is not the name that users know it by."""

    def load(self) -> Any:
        """Returns its class. Panes are imported on first use."""
        return importlib.import_module(f"{__name__}.{self.feature or self.name}.pane").PANE


PANES = (
    PaneEntry("tools", "Tools"),
    PaneEntry("kernel", "Kernel", "script", companion="passes"),
    PaneEntry("passes", "Passes", "passes"),
    PaneEntry("binary", "Binary", "binary", companion="assembly"),
    PaneEntry("timeline", "Timeline", "trace"),
    PaneEntry("profile", "Profile", "report", feature="reports"),
    PaneEntry("tune", "Tune", "prints", feature="tuning"),
    PaneEntry("assembly", "Assembly", "assembly", companion="binary", short_title="Asm"),
    PaneEntry("debug", "Debug", companion="assembly"),
)

BY_NAME = {pane.name: pane for pane in PANES}
BY_KIND = {pane.opens: pane for pane in PANES if pane.opens}
