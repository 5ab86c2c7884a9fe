"""What a job's function is given. A job is `def name(context, **params)`, named `"module:name"`."""

import importlib
import threading
from typing import IO, Any, Literal

from ktui.worker.core import wire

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

    def emit(self, event: str, /, **fields: Any) -> None:
        """Sends the caller an event of JSON values and bytes."""
        self.send({"type": "event", "event": event, "fields": fields})

    def progress(self, message: str, fraction: float | None = None) -> None:
        self.emit("progress", message=message, fraction=fraction)

    def receive(self) -> Any:
        """Waits for the caller's next `Job.send`."""
        message = wire.read(self._stream)
        if message is None:
            raise EOFError("the caller is gone")
        return message["data"]

    def send(self, message: wire.Message) -> None:
        with self._sending:
            wire.write(self._stream, message)


def resolve(name: str) -> Any:
    """The object that `"module:attribute"` names."""
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)
