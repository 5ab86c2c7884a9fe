"""Typed handles of jobs, so that mypy checks a call at both ends of the link.

    @job
    def read(context: JobContext, path: str) -> FileContent: ...

    content = host.call(read("notes.txt"))

ktui imports the module of each job that it calls, so that module must load with the standard library alone.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from ktui.worker.core.context import JobContext
from ktui.worker.core.records import hints_of, name_of, resolve, restore

Params = ParamSpec("Params")
Result = TypeVar("Result", covariant=True)


@dataclass(frozen=True)
class Call(Generic[Result]):
    """A job with its arguments, for a host to run."""

    name: str
    params: Mapping[str, Any]
    result_type: Any = Any


class JobFunction(Generic[Params, Result]):
    """Calling one runs nothing. It gives the `Call` that a host takes."""

    def __init__(self, function: Callable[Concatenate[JobContext, Params], Result]) -> None:
        self.function = function

    def __call__(self, *args: Params.args, **kwargs: Params.kwargs) -> Call[Result]:
        function = self.function
        _, *params = inspect.signature(function).bind(None, *args, **kwargs).arguments.items()
        return Call(name_of(function), dict(params), hints_of(function).get("return", Any))


def job(function: Callable[Concatenate[JobContext, Params], Result]) -> JobFunction[Params, Result]:
    """Marks a function that runs on a host. Its parameters and result are records, JSON values or bytes."""
    return JobFunction(function)


def invoke(name: str, first: Any, params: Mapping[str, Any]) -> Any:
    """Calls `"module:function"` on the host, with each parameter restored to the type of its annotation."""
    found = resolve(name)
    function = found.function if isinstance(found, JobFunction) else found
    hints = hints_of(function)
    return function(first, **{key: restore(value, hints.get(key)) for key, value in params.items()})
