"""Finds the cause and the line of the errors that pytest itself raises."""

import linecache
import re
from dataclasses import replace
from typing import Any

import pytest

from ktui.model.kernel import Failure
from ktui.worker.jobs import entries
from ktui.worker.run.near_matches import did_you_mean

_DEFINITION = re.compile(r"\s*(?:async +)?def ")


def missing_fixture(item: pytest.Item, error: Any, failure: Failure) -> Failure:
    """Places the failure at the fixture that asks for the missing one, if the test itself does not."""
    if error.msg:
        return replace(failure, message=str(error.msg))
    asker = item.name
    for fixture in reversed(error.fixturestack):
        if error.argname in fixture.argnames and (code := getattr(fixture.func, "__code__", None)):
            # Its first line is that of its decorator.
            lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
            below = next((at for at, text in enumerate(lines) if _DEFINITION.match(text)), 0)
            failure = replace(failure, file=code.co_filename, line=code.co_firstlineno + below)
            asker = f"the fixture {fixture.argname}"
            break
    known = failure.detail.partition("available fixtures: ")[2].partition("\n")[0].split(", ")
    guess = did_you_mean(error.argname, known)
    return replace(failure, message=f"There is no fixture {error.argname}, which {asker} needs.{guess}")


def at_named_test(message: str, path: str) -> Failure:
    """pytest refuses a bad `parametrize` from its own frames, and names only the test."""
    tree = entries.read_tree(path)
    lines = {test.name: test.lineno for _, test in (entries.tests_in(tree) if tree else ())}
    line = next((lines[word] for word in re.findall(r"(\w+): ", message) if word in lines), None)
    return Failure(" ".join(message.split()), path if line else None, line, detail=message)


def cause_of(error: BaseException) -> BaseException:
    """pytest wraps what a test file, a conftest or a plugin raises as it is imported."""
    is_wrapper = type(error).__name__ in ("CollectError", "ConftestImportFailure", "PluginImportFailure")
    return error.__cause__ if is_wrapper and error.__cause__ else error
