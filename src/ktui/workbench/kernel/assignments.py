"""Reads `NAME=VALUE` as people type it."""

import shlex

from ktui.model.errors import InputError
from ktui.worker.jobs import syntax

_WORDS = {"true": True, "false": False, "none": None}


def parse_value(text: str) -> object:
    """A Python literal if it is one, else the text itself."""
    text = text.strip()
    try:
        value = syntax.literal(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return _WORDS.get(text.lower(), text)
    return value if isinstance(value, int | float | str | tuple | list | None) else text


def split_setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.strip().isidentifier() and value.strip()):
        raise InputError(f"{text!r} is not NAME=VALUE.", "Write it like block_M=128.")
    return name.strip(), value


def parse_setting(text: str) -> tuple[str, object]:
    name, value = split_setting(text)
    return name, parse_value(value)


def split_words(text: str) -> tuple[str, ...]:
    """Splits as a shell would."""
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise InputError(f"Cannot read {text!r}: {error}.") from error
