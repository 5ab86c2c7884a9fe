"""Every setting in force, with where it came from."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ktui.config.checking import Key, settings_of
from ktui.config.loading import config_path
from ktui.config.schema import Config, Origin
from ktui.config.toml import spell_key

_HIDDEN = "(hidden)"


@dataclass(frozen=True)
class Setting:
    key: str
    value: object
    origin: Origin


def list_settings(config: Config) -> list[Setting]:
    """A host's `env` often holds tokens, and this listing gets pasted into bug reports."""
    return [
        Setting(
            spell_key(key),
            _HIDDEN if key[-2:-1] == ("env",) and len(key) == 4 else value,
            config.origin(*key),
        )
        for key, value in _leaves(config, ())
    ]


def config_record(config: Config) -> dict[str, Any]:
    settings = [
        {"key": one.key, "value": one.value, "origin": one.origin.kind, "place": one.origin.place or None}
        for one in list_settings(config)
    ]
    return {"file": str(config_path()), "exists": config_path().exists(), "settings": settings}


def _leaves(value: object, key: Key) -> Iterator[tuple[Key, object]]:
    section: type = type(value)
    if dataclasses.is_dataclass(value):
        value = {name: getattr(value, name) for name in settings_of(section)}
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _leaves(inner, (*key, name))
    else:
        yield key, value
