"""Gathers the settings: flags beat environment variables, which beat the file."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any

from ktui.config.checking import Key, Mistake, build, single_settings
from ktui.config.schema import Config, Origin
from ktui.model.errors import InputError
from ktui.storage.files import read_text
from ktui.storage.folders import config_folder

FILE_LIMIT = 256 * 1024


def config_path() -> Path:
    """Never a file of the project: only the user's own config may name a program to run."""
    named = os.environ.get("KTUI_CONFIG")
    return Path(os.path.abspath(os.path.expanduser(named))) if named else config_folder() / "config.toml"


def variable_of(key: Key) -> str:
    return "_".join(("KTUI", *key)).upper()


def load_config(**flags: Any) -> Config:
    """Flags that are `None` were not given."""
    document, origins = _read_file(config_path())
    # Alone first, so that a flag cannot hide a mistake in the file.
    _checked(document, origins)
    for key, kind in single_settings():
        if text := os.environ.get(variable_of(key)):
            _put(document, key, _from_text(text, kind))
            origins[key] = Origin("environment", variable_of(key))
    for name, value in flags.items():
        if value is not None:
            document[name], origins[name,] = value, Origin("flag", f"--{name}")
    return dataclasses.replace(_checked(document, origins), origins=origins)


def _read_file(path: Path) -> tuple[dict[str, Any], dict[Key, Origin]]:
    if not (os.path.lexists(path) or os.environ.get("KTUI_CONFIG")):
        return {}, {}
    from ktui.config import toml

    document, lines = toml.parse(read_text(path, FILE_LIMIT), str(path))
    origins: dict[Key, Origin] = {}
    for key, line in lines.items():
        # A name with dots, such as `tools.ld.lld`, is found under either spelling.
        for split in range(1, len(key) + 1):
            spelling = (*key[: split - 1], ".".join(key[split - 1 :]))
            origins.setdefault(spelling, Origin("file", f"{path}:{line}"))
    return document, origins


def _checked(document: dict[str, Any], origins: dict[Key, Origin]) -> Config:
    try:
        return build(document)
    except Mistake as mistake:
        from ktui.config.toml import spell_key

        origin = origins[mistake.key]
        where = f"{origin}: {spell_key(mistake.key)}" if origin.kind == "file" else origin
        raise InputError(f"{where}: {mistake}", mistake.next_step) from None


def _put(document: dict[str, Any], key: Key, value: object) -> None:
    for name in key[:-1]:
        document = document.setdefault(name, {})
    document[key[-1]] = value


def _from_text(text: str, kind: Any) -> object:
    """Text that is not of the kind stays text, for the check to refuse."""
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    with contextlib.suppress(ValueError):
        return kind(text) if kind in (int, float) else text
    return text
