"""Turns records into what JSON can hold, and back, with the standard library alone.

The host trusts ktui, so nothing is checked here. In the other direction msgspec checks all that arrives.
"""

import dataclasses
import functools
import importlib
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

from ktui.model.wire import Message

TYPE_KEY = "\0type"


def flatten(value: object) -> dict[str, Any]:
    """Returns one level of a dataclass or a mapping. It raises `TypeError` for anything else."""
    if isinstance(value, Mapping):
        return dict(value)
    if not dataclasses.is_dataclass(value):
        raise TypeError(f"a {type(value).__name__} cannot be sent")
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {TYPE_KEY: value.type_name, **fields} if isinstance(value, Message) else fields


def restore(value: Any, hint: Any) -> Any:
    """Gives a decoded value the type that `hint` names. A union of records needs each to be a `Message`."""
    if not isinstance(value, dict | list):
        return value
    if isinstance(value, dict) and TYPE_KEY in value:
        hint = resolve(value[TYPE_KEY])
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        options = [option for option in arguments if option is not types.NoneType]
        return restore(value, options[0]) if len(options) == 1 else value
    if isinstance(value, dict) and isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = hints_of(hint)
        return hint(**{name: restore(item, hints[name]) for name, item in value.items() if name != TYPE_KEY})
    if isinstance(value, dict) and arguments:
        return {key: restore(item, arguments[1]) for key, item in value.items()}
    if isinstance(value, list) and origin is tuple and arguments[-1] is not Ellipsis:
        return tuple(map(restore, value, arguments))
    if isinstance(value, list) and arguments:
        items = [restore(item, arguments[0]) for item in value]
        return tuple(items) if origin is tuple else items
    return value


@functools.cache
def hints_of(owner: Any) -> dict[str, Any]:
    return typing.get_type_hints(owner)


def name_of(function: Callable[..., Any]) -> str:
    """Returns the name under which `resolve` finds a function on the host."""
    return f"{function.__module__}:{function.__name__}"


def resolve(name: str) -> Any:
    """Returns the object that `"module:attribute"` names."""
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)
