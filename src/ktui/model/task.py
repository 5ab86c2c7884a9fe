"""The handle through which long work reports progress and is cancelled."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ktui.model.errors import CancelledError

ProgressListener = Callable[[str, float | None], None]


class Task:
    """Safe to use from any thread."""

    def __init__(self, on_progress: ProgressListener | None = None) -> None:
        self._on_progress = on_progress
        self._cancelled = threading.Event()
        self._stoppers: list[Callable[[], None]] = []

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    def cancel(self) -> None:
        self._cancelled.set()
        for stop in list(self._stoppers):
            stop()

    def check(self) -> None:
        if self.cancelled:
            raise CancelledError

    def sleep(self, seconds: float) -> None:
        self._cancelled.wait(seconds)
        self.check()

    def report(self, message: str, fraction: float | None = None) -> None:
        if self._on_progress:
            self._on_progress(message, fraction)

    @contextmanager
    def stopping_with(self, stop: Callable[[], None]) -> Iterator[None]:
        """Calls `stop` if the task is cancelled before or during the block."""
        self._stoppers.append(stop)
        try:
            if self.cancelled:
                stop()
            yield
        finally:
            self._stoppers.remove(stop)
