"""The caller's side of one job."""

import logging
import queue
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ktui.model import errors
from ktui.model.task import Task
from ktui.worker.core.wire import Message

EventListener = Callable[[str, dict[str, Any]], None]


class LinkLostError(errors.UnavailableError):
    """The link ended under a job. The same call may work once it is back."""


_ERRORS: dict[str, type[errors.KtuiError]] = {
    "subject": errors.SubjectError,
    "input": errors.InputError,
    "unavailable": errors.UnavailableError,
    "crashed": errors.JobCrashedError,
    "lost": LinkLostError,
}


class Preparation(NamedTuple):
    function: str
    """`"module:function"`. Its first argument waits some seconds for a job, and tells whether one came."""
    params: Mapping[str, Any]


@dataclass(frozen=True)
class Runtime:
    """The process that a job is forked from. Jobs with an equal `python`, `warm` and `env` share one."""

    python: str | None = None
    warm: str | None = None
    """`"module:function"`, called once before any fork."""
    env: Mapping[str, str] = field(default_factory=dict)
    prepare: Preparation | None = None
    """Called in a spare runner while it waits for the next job."""
    idle_seconds: float = 180.0
    """How long the spare runner waits."""


class Job:
    def __init__(self, job_id: int, send: Callable[[Message], None], timeout: float | None) -> None:
        self._id = job_id
        self._send = send
        self._timeout = timeout
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.result: Any = None

    def events(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yields events until the job ends, then sets `result` or raises its failure."""
        while (message := self._messages.get())["type"] == "event":
            yield message["event"], message["fields"]
        if message["type"] == "failure":
            raise self._error(message)
        self.result = message["value"]

    def follow(self, task: Task, on_event: EventListener | None = None) -> Any:
        """Waits for the result. Progress goes to `task`, and a cancel or any exception ends the job."""
        try:
            with task.stopping_with(self.cancel):
                for event, fields in self.events():
                    task.check()
                    if event == "progress":
                        task.report(**fields)
                    elif on_event:
                        on_event(event, fields)
        except BaseException:
            self.cancel()
            raise
        return self.result

    def send(self, data: Any) -> None:
        """For the job's `context.receive()`."""
        self._send({"type": "input", "id": self._id, "data": data})

    def cancel(self) -> None:
        """Never blocks."""
        self._send({"type": "cancel", "id": self._id})
        self.deliver({"type": "failure", "kind": "cancelled"})

    def deliver(self, message: Message) -> None:
        self._messages.put(message)

    def _error(self, failure: Message) -> errors.KtuiError:
        kind = failure["kind"]
        if kind == "cancelled":
            return errors.CancelledError()
        if kind == "timeout":
            return errors.JobTimeoutError(f"Stopped at the time limit of {self._timeout:g} s.")
        if kind not in _ERRORS:
            logging.getLogger(__name__).error("A job failed on the host:\n%s", failure.get("detail"))
            error = errors.KtuiError(f"Internal error on the host: {failure['cause']}")
            error.__cause__ = RuntimeError(failure.get("detail"))
            return error
        return _ERRORS[kind](
            failure["cause"], failure.get("next_step", ""), tuple(failure.get("looked_in", ()))
        )
