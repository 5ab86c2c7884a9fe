"""Turns plain values into the schema's classes, or says which key is wrong."""

import dataclasses
import difflib
import functools
import re
import shlex
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from ktui.config.schema import VERSION, Config
from ktui.model.location import LOCAL

Key = tuple[str, ...]

_WANTED = {str: "text in quotes", bool: "true or false", int: "a whole number", float: "a number"}
_SHORTEST_SILENCE = 2
_MAY_BE_ZERO = ("idle_seconds",)


class Mistake(Exception):
    def __init__(self, key: Key, cause: str, next_step: str = "") -> None:
        super().__init__(cause)
        self.key = key
        self.next_step = next_step


@functools.cache
def settings_of(section: type) -> dict[str, Any]:
    """The type of each setting in a class of the schema."""
    return {name: kind for name, kind in typing.get_type_hints(section).items() if name != "origins"}


def single_settings(section: type = Config) -> Iterator[tuple[Key, Any]]:
    """The settings with a fixed key and one value, with their types."""
    for name, kind in settings_of(section).items():
        if dataclasses.is_dataclass(kind):
            yield from (((name, *key), inner) for key, inner in single_settings(typing.cast(type, kind)))
        elif typing.get_origin(kind) not in (Mapping, tuple) and name != "version":
            yield (name,), kind


def build(document: dict[str, Any]) -> Config:
    # First, because a newer file may have keys that this version does not know.
    if (version := _convert(document.get("version", VERSION), int, ("version",))) > VERSION:
        cause = f"The file is of version {version}, and this ktui reads version {VERSION}."
        raise Mistake(("version",), cause, "Upgrade ktui.")
    config: Config = _convert(document, Config, ())
    _check_words(("ssh",), config.ssh)
    if config.remote.silence_seconds < _SHORTEST_SILENCE:
        raise Mistake(("remote", "silence_seconds"), f"It must be at least {_SHORTEST_SILENCE}.")
    _check_name(("host",), config.host)
    for name, host in config.hosts.items():
        _check_name(("hosts", name), name)
        if isinstance(host.ssh, str):
            _check_name(("hosts", name, "ssh"), host.ssh)
        if host.launcher:
            _check_words(("hosts", name, "launcher"), host.launcher)
        if name == LOCAL and (host.ssh or host.launcher):
            key = ("hosts", name, "ssh" if host.ssh else "launcher")
            raise Mistake(key, f"{LOCAL} is this machine itself.", "Give that host another name.")
        for variable in host.env:
            if not variable or "=" in variable or "\0" in variable:
                raise Mistake(("hosts", name, "env", variable), "That cannot name a variable.")
    return config


def host_name_fault(name: str) -> str | None:
    """Why ssh must not be given this name: it would be read as an option, or by a ProxyCommand's shell."""
    if name.startswith("-"):
        return f"The host name {name!r} starts with a dash, which ssh would take for an option."
    if not name:
        return "The host name is empty."
    if stray := re.search(r"[^\w.@:%+=/\[\]-]", name):
        return f"The host name {name!r} cannot hold {stray[0]!r}."
    return None


def _check_name(key: Key, name: str) -> None:
    if fault := host_name_fault(name):
        raise Mistake(key, fault)


def _check_words(key: Key, command: str | tuple[str, ...]) -> None:
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError as error:
        raise Mistake(key, f"{error}.") from error
    if not (words and words[0]):
        raise Mistake(key, "It names no program.")
    if any("\n" in word for word in words):
        raise Mistake(key, "It cannot hold a line break.")
    if isinstance(command, str) and "\xa0" in command:
        raise Mistake(key, "It holds a no-break space, which does not part words.", "Type the spaces again.")


def _convert(value: Any, kind: Any, key: Key) -> Any:
    if isinstance(kind, types.UnionType):
        options = [option for option in typing.get_args(kind) if option is not type(None)]
        exact = (option for option in options if isinstance(value, _plain_type(option)))
        return _convert(value, next(exact, options[0]), key)
    if _plain_type(kind) is dict:
        if not isinstance(value, dict):
            raise Mistake(key, f"Expected a table, not {_describe(value)}.")
        return _convert_table(value, kind, key)
    if _plain_type(kind) is list:
        return tuple(_convert(item, str, key) for item in (value if isinstance(value, list) else [value]))
    return _convert_single(value, kind, key)


def _convert_table(table: dict[str, Any], kind: Any, key: Key) -> Any:
    if not dataclasses.is_dataclass(kind):
        inner = typing.get_args(kind)[1]
        items = table.items() if dataclasses.is_dataclass(inner) else _undotted(table)
        return {name: _convert(value, inner, (*key, name)) for name, value in items}
    section = typing.cast(type, kind)
    known = settings_of(section)
    for name in table:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The keys here are {', '.join(known)}."
            raise Mistake((*key, name), "There is no such setting.", hint)
    return section(**{name: _convert(value, known[name], (*key, name)) for name, value in table.items()})


def _undotted(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `ld.lld` or `tune.stop` as a table, but here it is one name."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{rest}", inner) for rest, inner in _undotted(value))
        else:
            yield name, value


def _convert_single(value: Any, kind: Any, key: Key) -> Any:
    if type(value) is int and kind is str and (key[-1] == "device" or key[0] == "keys" or "env" in key[2:3]):
        return str(value)
    if type(value) is not kind and not (type(value) is int and kind is float):
        raise Mistake(key, f"Expected {_WANTED[kind]}, not {_describe(value)}.")
    if isinstance(value, str) and "\0" in value:
        raise Mistake(key, "It cannot hold a NUL character.")
    if kind in (int, float):
        _check_range(key, value)
    return kind(value)


def _check_range(key: Key, number: float) -> None:
    if not (0 < number < 2**53 or (number == 0 and key[-1] in _MAY_BE_ZERO)):
        raise Mistake(key, "It is too large." if number > 0 else "It must be above zero.")


def _plain_type(kind: Any) -> type:
    if dataclasses.is_dataclass(kind) or typing.get_origin(kind) is Mapping:
        return dict
    return list if typing.get_origin(kind) is tuple else typing.cast(type, kind)


def _describe(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list"
    return repr(value[:60]) if isinstance(value, str) else str(value).lower()
