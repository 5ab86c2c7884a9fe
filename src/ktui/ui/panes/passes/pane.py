"""The IR, pass by pass."""

from ktui.ui.pane import Pane


class PassesPane(Pane):
    scope = "passes"

    def start(self) -> None:
        self.show_notice("No passes yet.", f"Press {self.key('open')} to open a script or an IR dump.")


PANE = PassesPane
