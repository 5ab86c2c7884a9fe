"""The one table of actions behind the keys, the footer, the help, the palette and the key reference.

Each module here adds its `ACTIONS`: plain data, quick to import.
"""

import difflib
import importlib
import pkgutil
from collections.abc import Sequence

from ktui.config import Config
from ktui.model.errors import InputError
from ktui.ui.actions.action import SHARED_KEYS, Action

TABLE: tuple[Action, ...] = tuple(
    action
    for module in pkgutil.iter_modules(__path__)
    for action in getattr(importlib.import_module(f"{__name__}.{module.name}"), "ACTIONS", ())
)
BY_ID = {action.id: action for action in reversed(TABLE)}
"""Of the actions that share an id, the first."""

_KEY_LABELS = {"escape": "Esc", "pagedown": "PgDn", "pageup": "PgUp", "backspace": "Bksp"}
_KEY_LABELS |= {"up": "↑", "down": "↓", "left": "←", "right": "→"}


_SCOPE_TITLES = {"app": "Everywhere", "lines": "Lists and text", "table": "Tables", "notice": "Messages"}


def scope_title(scope: str) -> str:
    return _SCOPE_TITLES.get(scope, scope.replace("_", " ").replace("-", " ").capitalize())


def key_label(key: str) -> str:
    return key if len(key) == 1 else _KEY_LABELS.get(key, key.title())


class Keymap:
    def __init__(self, config: Config) -> None:
        rebound = config.keys
        for unknown in rebound.keys() - BY_ID:
            close = difflib.get_close_matches(unknown, BY_ID)
            hint = f"Did you mean {' or '.join(close)}?" if close else "`ktui keys` lists the actions."
            raise InputError(
                f"{config.origin('keys', unknown)}: keys.{unknown}: there is no such action.", hint
            )
        self._rebound = rebound
        self._taken = {key for keys in rebound.values() for key in keys}

    def keys(self, action: Action) -> Sequence[str]:
        """A key that the user gave to one action leaves the others."""
        if action.id in self._rebound:
            return self._rebound[action.id]
        return [key for key in action.keys or SHARED_KEYS[action.name] if key not in self._taken]

    def label(self, action_id: str) -> str:
        """The first key of an action, for a hint in a message."""
        keys = self.keys(BY_ID[action_id])
        return key_label(keys[0]) if keys else "(unbound)"


__all__ = ["BY_ID", "TABLE", "Action", "Keymap", "key_label", "scope_title"]
