"""One thing that a key does."""

from dataclasses import dataclass

SHARED_KEYS: dict[str, tuple[str, ...]] = {
    "down": ("j", "down"),
    "up": ("k", "up"),
    "left": ("h", "left"),
    "right": ("l", "right"),
    "page_down": ("space", "pagedown"),
    "page_up": ("b", "pageup"),
    "first": ("g", "home"),
    "last": ("G", "end"),
    "choose": ("enter",),
    "back": ("u", "backspace", "escape"),
    "go_to": ("J",),
    "search": ("/",),
    "next": ("n",),
    "previous": ("N",),
    "filter": ("f",),
    "sort": ("s",),
    "select": ("V",),
    "copy": ("y",),
    "next_tab": ("]",),
    "previous_tab": ("[",),
    "view": ("v",),
    "zoom_in": ("+", "="),
    "zoom_out": ("-",),
    "fit": ("0",),
    "run": ("r", "f5"),
    "build": ("B",),
    "capture": ("c",),
    "profile": ("p",),
    "target": ("t",),
    "kernel": ("K",),
    "pin": ("m",),
    "diff": ("d",),
    "edit": ("e",),
    "quick_edit": ("i",),
    "options": ("O",),
    "export": ("E",),
    "refresh": ("R",),
}
"""The same idea has the same name, and so the same keys, in every pane. No other action may take them."""


@dataclass(frozen=True)
class Action:
    """Calls `action_<name>` on the nearest focused widget of that `scope`.

    The method may raise Textual's `SkipAction` to pass the key outwards, or a `KtuiError` to say why it
    cannot act now.
    """

    scope: str
    name: str
    label: str
    help: str
    keys: tuple[str, ...] = ()
    """Characters or Textual key names. Leave out for a name in `SHARED_KEYS`."""
    footer: bool = False
    handler: str | None = None
    """`"module:function"`, called with the app instead of a method."""
    starts: bool = False
    """It acts in an empty pane, whose footer offers no other of the pane's actions."""

    @property
    def id(self) -> str:
        """Its name in the config's `[keys]` table."""
        return self.name if self.scope == "app" or self.name in SHARED_KEYS else f"{self.scope}.{self.name}"
