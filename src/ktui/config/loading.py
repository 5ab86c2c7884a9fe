"""Reads the config file."""

import dataclasses
from typing import Any

import msgspec

from ktui.config.schema import Config
from ktui.model.errors import InputError
from ktui.storage.files import read_text
from ktui.storage.folders import config_folder


def load_config(**flags: Any) -> Config:
    """Flags that are not `None` beat the file."""
    path = config_folder() / "config.toml"
    try:
        config = msgspec.toml.decode(read_text(path), type=Config) if path.exists() else Config()
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}") from error
    return dataclasses.replace(config, **{name: value for name, value in flags.items() if value is not None})
