"""What ktui remembers about hosts between runs. Losing it costs only a search or a choice."""

import contextlib
import json
from pathlib import Path
from typing import Any

from ktui.model.errors import InputError
from ktui.storage.files import read_text, write_file
from ktui.storage.folders import state_folder
from ktui.storage.locks import locked

VERSION = 1


def known_hosts() -> list[str]:
    return list(_read()["hosts"])


def recall(host: str, key: str) -> str | None:
    value = _read()["hosts"].get(host, {}).get(key)
    return value if isinstance(value, str) else None


def remember(host: str, **values: str | None) -> None:
    with contextlib.suppress(InputError, OSError), locked(state_folder()):
        stored = _read()
        entry = {**stored["hosts"].get(host, {}), **values}
        # A newer ktui's file is left as it is.
        if stored["version"] == VERSION and entry != stored["hosts"].get(host):
            stored["hosts"][host] = entry
            write_file(_path(), json.dumps(stored, indent=1))


def _path() -> Path:
    return state_folder() / "hosts.json"


def _read() -> dict[str, Any]:
    with contextlib.suppress(InputError, OSError, ValueError, LookupError, TypeError, AttributeError):
        stored = json.loads(read_text(_path()))
        if stored["version"] != VERSION:
            return {"version": stored["version"], "hosts": {}}
        return {"version": VERSION, "hosts": {name: dict(entry) for name, entry in stored["hosts"].items()}}
    return {"version": VERSION, "hosts": {}}
