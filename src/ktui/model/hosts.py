"""The state of the link to a host, and what a login asks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ktui.model.errors import KtuiError
from ktui.model.task import Task


@dataclass(frozen=True)
class LinkStatus:
    state: Literal["idle", "connecting", "connected", "silent", "reconnecting", "failed"] = "idle"
    detail: str = ""
    """What ssh or the launcher last said, such as a place in a queue or a newly stored host key."""
    error: KtuiError | None = None


@dataclass(frozen=True)
class Prompt:
    host: str
    text: str
    """In ssh's or the server's words."""
    kind: Literal["secret", "confirm"]


Prompter = Callable[[Prompt, Task], str | None]
"""Blocks until the user answers. `None` declines; for a `confirm`, any text accepts."""


@dataclass
class Attendant:
    """Whoever looks after the links. With `on_status` they reconnect by themselves."""

    prompter: Prompter | None = None
    on_status: Callable[[str, LinkStatus], None] | None = None
    """Called from any thread, with the host's name."""
