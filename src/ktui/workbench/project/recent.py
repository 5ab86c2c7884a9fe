"""What was open in earlier runs of ktui. Losing it costs only a search."""

import contextlib
import posixpath
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.subject import Entry
from ktui.storage.files import read_bytes, write_file
from ktui.storage.folders import state_folder
from ktui.storage.locks import locked

_KEPT = 200
_SHOWN = 5


@dataclass(frozen=True)
class Opened:
    location: Location
    entry: Entry = field(default_factory=Entry)

    def label(self, folder: str) -> str:
        return self.entry.label(posixpath.relpath(self.location.path, folder))


def recently_opened(folder: Location) -> list[Opened]:
    """Returns the last few below the folder, the newest first."""
    prefix = posixpath.join(folder.path, "")
    below = (
        one for one in _read() if one.location.host == folder.host and one.location.path.startswith(prefix)
    )
    return list(below)[:_SHOWN]


def remember(opened: Opened) -> None:
    with contextlib.suppress(InputError, OSError, UnicodeError), locked(state_folder()):
        known = _read()
        if known[:1] != [opened]:
            write_file(_path(), msgspec.json.encode(list(dict.fromkeys([opened, *known]))[:_KEPT]))


def _read() -> list[Opened]:
    try:
        return msgspec.json.decode(read_bytes(_path()), type=list[Opened])
    except (InputError, ValueError, msgspec.DecodeError):
        return []


def _path() -> Path:
    return state_folder() / "recent-1.json"
