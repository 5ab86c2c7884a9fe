"""Lets a widget reach the app with its real type."""

from typing import TYPE_CHECKING, cast

from textual.dom import DOMNode

if TYPE_CHECKING:
    from ktui.ui.shell.app import KtuiApp


def app_of(node: DOMNode) -> "KtuiApp":
    return cast("KtuiApp", node.app)
