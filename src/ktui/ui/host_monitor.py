"""Keeps the header's account of the host up to date."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ktui.ui.app import KtuiApp


def attach(app: "KtuiApp") -> None:
    app.workspace.host.listen(lambda name: app.workspace.host_status.set([(name, "")]))
