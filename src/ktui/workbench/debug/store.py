"""The watches and the last program, kept for next time."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from ktui.model.debug import Watch
from ktui.model.errors import InputError
from ktui.storage.files import read_text, write_file
from ktui.storage.folders import data_folder
from ktui.storage.locks import locked

FORMAT_VERSION = 1
SIZE_LIMIT = 2**20


@dataclass(frozen=True)
class Remembered:
    version: int = FORMAT_VERSION
    watches: tuple[Watch, ...] = ()
    program: str = ""
    folder: str = ""
    debugger: str = ""
    breakpoints: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Header:
    version: int = FORMAT_VERSION


def store_path() -> Path:
    return data_folder() / "watches.json"


def recall() -> Remembered:
    """A file that cannot be read is set aside, not lost. One from a later ktui is left as it is."""
    path = store_path()
    if not path.exists():
        return Remembered()
    text = read_text(path, SIZE_LIMIT)
    try:
        version = msgspec.json.decode(text, type=_Header).version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} is version {version}, from a later ktui.", "Upgrade to use its watches."
            )
        return msgspec.json.decode(text, type=Remembered)
    except (msgspec.DecodeError, RecursionError) as error:
        aside = path.with_suffix(f".{os.urandom(3).hex()}.damaged")
        path.replace(aside)
        raise InputError(f"Cannot read the stored watches: {error}.", f"The file is now {aside}.") from error


def remember(**changes: Any) -> None:
    with locked(data_folder()):
        _write(replace(recall(), **changes))


def store_watch(old: str | None, new: Watch | None) -> tuple[Watch, ...]:
    """Adds, replaces or removes one watch, so that those of another running ktui stay. Returns them all."""
    with locked(data_folder()):
        stored = recall()
        watches = edit_watches(stored.watches, old, new)
        _write(replace(stored, watches=watches))
    return watches


def edit_watches(watches: tuple[Watch, ...], old: str | None, new: Watch | None) -> tuple[Watch, ...]:
    edited = [new if watch.expression == old else watch for watch in watches]
    return tuple({watch.expression: watch for watch in (*edited, new) if watch}.values())


def _write(remembered: Remembered) -> None:
    write_file(store_path(), msgspec.json.format(msgspec.json.encode(remembered)) + b"\n")
