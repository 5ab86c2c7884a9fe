"""Stops a script that runs too long."""

import faulthandler
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

STEP_SECONDS = 600
"""For one step of ktui's own, such as a build."""
_GRACE_SECONDS = 5


class TooSlowError(Exception):
    """It is no `TimeoutError`, which code that handles the errors of a socket would take for its own."""


class ScriptStopped(BaseException):
    """ktui ends the script early. Its text follows "The script was stopped at line N".

    It is no `Exception`, so that the script's own handlers let it through.
    """


@contextmanager
def deadline(seconds: float, message: str) -> Iterator[None]:
    """Raises `TooSlowError` in the main thread. It uses the `Clock`'s timer, so that must be idle."""

    def expire(*_: object) -> NoReturn:
        raise TooSlowError(message)

    earlier = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


class Clock:
    """Counts only the time that the script itself takes.

    Python code is interrupted. Native code that never returns ends the process, with a traceback.
    """

    def __init__(self, seconds: float | None, stop: Callable[[str], NoReturn]) -> None:
        self._limit = seconds
        self._stop = stop
        # The standard error itself is diverted while the compiler's warnings are collected.
        self._errors = os.dup(2)
        faulthandler.enable(self._errors, all_threads=False)
        self._running = False

    @contextmanager
    def running(self) -> Iterator[None]:
        if self._limit:
            signal.signal(signal.SIGALRM, self._expire)
            self._running = True
            self._arm(self._limit)
        try:
            yield
        finally:
            self._running = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            faulthandler.cancel_dump_traceback_later()

    def restart(self) -> None:
        """Gives the whole limit anew, as each test gets it."""
        if self._running and self._limit:
            self._arm(self._limit)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """From any thread: on a device, torch runs a backward pass in one of its own."""
        left = signal.setitimer(signal.ITIMER_REAL, 0)[0] if self._running else 0
        if left:
            faulthandler.dump_traceback_later(STEP_SECONDS, exit=True, file=self._errors)
        try:
            yield
        finally:
            if left and self._running:
                self._arm(left)

    def _arm(self, seconds: float) -> None:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True, file=self._errors)

    def _expire(self, *_: object) -> NoReturn:
        self._stop(f"by the time limit of {self._limit:g} s")
