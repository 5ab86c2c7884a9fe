"""Runs work off the UI thread and brings its outcome back."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from textual._context import NoActiveAppError
from textual.dom import DOMNode

from ktui.model.errors import CancelledError, KtuiError
from ktui.model.task import Task
from ktui.ui.shell.base_app import app_of

T = TypeVar("T")

_PROGRESS_INTERVAL = 0.1


class Background:
    """The work of one widget. Starting work in a group cancels the group's earlier work."""

    def __init__(self, owner: DOMNode, on_status: Callable[[str], None] = lambda _: None) -> None:
        self._owner = owner
        self._on_status = on_status
        self._running: dict[str, Task] = {}
        self._status: dict[str, str] = {}

    @property
    def busy(self) -> bool:
        """Whether any work with a label is running."""
        return any(self._status.values())

    def running(self, group: str) -> bool:
        return group in self._running

    def start(
        self,
        label: str,
        function: Callable[[Task], T],
        done: Callable[[T], object],
        failed: Callable[[KtuiError], object],
        group: str = "main",
    ) -> Task:
        """An empty `label` marks standing work, such as a watch, which the user cannot see or cancel."""
        self.cancel(group)
        app = app_of(self._owner)
        last_report = 0.0

        def report(message: str, fraction: float | None) -> None:
            nonlocal last_report
            if label and (fraction is None or time.monotonic() - last_report > _PROGRESS_INTERVAL):
                last_report = time.monotonic()
                text = message if fraction is None else f"{message} {fraction:.0%}"
                self.post(task, self._show, group, text)

        def finish(callback: Callable[[Any], object], value: object) -> None:
            del self._running[group]
            self._show(group, None)
            callback(value)

        def run() -> None:
            try:
                self.post(task, finish, done, function(task))
            except KtuiError as error:
                self.post(
                    task, finish, (lambda _: None) if isinstance(error, CancelledError) else failed, error
                )
            except Exception as error:
                self.post(task, finish, lambda bug: failed(app.report_bug(bug)), error)

        task = self._running[group] = Task(report)
        self._show(group, label)
        threading.Thread(target=run, name=f"ktui {group}", daemon=True).start()
        return task

    def post(self, task: Task, callback: Callable[..., object], *args: object) -> None:
        """From any thread: calls back on the UI thread, unless `task` has been cancelled by then."""

        def deliver() -> None:
            if not task.cancelled:
                app_of(self._owner).attempt(lambda: callback(*args))

        if not task.cancelled:
            with contextlib.suppress(NoActiveAppError):  # The owner has gone meanwhile.
                self._owner.call_later(deliver)

    def cancel(self, group: str) -> None:
        if task := self._running.pop(group, None):
            task.cancel()
            self._show(group, None)

    def cancel_labelled(self) -> None:
        for group in [group for group, status in self._status.items() if status]:
            self.cancel(group)

    def close(self) -> None:
        for task in self._running.values():
            task.cancel()

    def _show(self, group: str, status: str | None) -> None:
        if status is None:
            self._status.pop(group, None)
        else:
            self._status[group] = status
        self._on_status(" · ".join(filter(None, self._status.values())))
