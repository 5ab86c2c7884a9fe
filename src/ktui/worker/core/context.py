"""What a job's function is given: its line to the caller."""

import threading
import time
import typing
from collections.abc import Callable, Sequence
from typing import IO, Any, Literal

from ktui.model.wire import Answer, CommandEnded, CommandStarted, Event, Progress, Question
from ktui.worker.core import wire
from ktui.worker.core.records import restore

FailureKind = Literal["subject", "input", "unavailable"]


class JobError(Exception):
    """An expected failure. It reaches the caller as the `KtuiError` of that kind."""

    def __init__(
        self, kind: FailureKind, cause: str, next_step: str = "", looked_in: tuple[str, ...] = ()
    ) -> None:
        super().__init__(cause)
        self.record = {"kind": kind, "cause": cause, "next_step": next_step, "looked_in": looked_in}


class JobContext:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._sending = threading.Lock()

    def divert(self, stream: IO[bytes]) -> None:
        """A copy of the job's process must not write to the line, where frames would interleave."""
        self._stream = stream

    def emit(self, event: Event) -> None:
        self.send({"type": "event", "event": event})

    def progress(self, message: str, fraction: float | None = None) -> None:
        self.emit(Progress(message, fraction))

    def log_command(self, argv: Sequence[str]) -> Callable[[int], None]:
        """Enters a program in the command log as it starts. Call the result with its exit status."""
        started = time.monotonic()
        self.emit(CommandStarted(tuple(argv)))
        return lambda status: self.emit(CommandEnded(tuple(argv), status, time.monotonic() - started))

    def ask(self, question: Question[Answer]) -> Answer:
        self.emit(question)
        (answer_type,) = typing.get_args(question.__orig_bases__[0])  # type: ignore[attr-defined]
        answer: Answer = restore(self.receive(), answer_type)
        return answer

    def receive(self) -> Any:
        """Waits for the caller's next `Job.send`."""
        message = wire.read(self._stream)
        if message is None:
            raise EOFError("the caller is gone")
        return message["data"]

    def send(self, message: wire.Frame) -> None:
        with self._sending:
            wire.write(self._stream, message)
