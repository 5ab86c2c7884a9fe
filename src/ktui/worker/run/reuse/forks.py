"""Runs work in copies of the script's process, side by side, while the script goes on.

A copy is made at once, so that it sees the process just as it was when the work was asked for. It then waits
for a free core. What it reports reaches the caller once it has ended.
"""

import contextlib
import gc
import os
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import IO, Any, NoReturn

from ktui.worker.core import wire
from ktui.worker.core.context import JobContext
from ktui.worker.core.processes import describe_exit
from ktui.worker.core.runner import flush_output
from ktui.worker.run.limits import STEP_SECONDS

_MOST_AT_ONCE = 8
_MOST_COPIES = 32


def cores_to_use() -> int:
    return min(_MOST_AT_ONCE, len(os.sched_getaffinity(0)))


@dataclass(frozen=True)
class Died:
    how: str
    """It goes on from "The process"."""
    last_event: dict[str, Any]


@dataclass(frozen=True)
class _Copy:
    pid: int
    messages: IO[bytes]
    ended: Callable[[Any], None]


class Forks:
    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._owner = os.getpid()
        self._copies: dict[int, _Copy] = {}
        """By the end of a pipe that turns readable when the copy ends."""

    @property
    def are_running(self) -> bool:
        return bool(self._copies)

    def start(self, work: Callable[[], object], ended: Callable[[Any], None]) -> bool:
        """`ended` later gets the work's result, flattened, or a `Died`. Returns false if it cannot start."""
        # Another thread may hold a lock that the copy would wait for in vain.
        if cores_to_use() < 2 or threading.active_count() > 1 or os.getpid() != self._owner:
            return False
        self.collect(leaving=_MOST_COPIES - 1)
        flush_output()
        with contextlib.ExitStack() as on_failure, warnings.catch_warnings():
            # Python warns of torch's idle threads, which the copy never uses.
            warnings.simplefilter("ignore", DeprecationWarning)
            try:
                messages = on_failure.enter_context(tempfile.TemporaryFile())
                end, alive = os.pipe()
                on_failure.callback(os.close, end)
                with open(alive, "wb"):
                    if (pid := os.fork()) == 0:
                        self._work_as_copy(work, messages)
            except OSError:
                return False
            on_failure.pop_all()
        self._copies[end] = _Copy(pid, messages, ended)
        return True

    def collect(self, leaving: int = _MOST_COPIES) -> None:
        """Reports the copies that have ended, and waits until no more than `leaving` are left."""
        while self._copies and os.getpid() == self._owner:
            if not (ends := wait(list(self._copies), None if len(self._copies) > leaving else 0)):
                return
            for end in ends:
                assert isinstance(end, int)
                os.close(end)
                self._report(self._copies.pop(end))

    def _work_as_copy(self, work: Callable[[], object], messages: IO[bytes]) -> NoReturn:
        try:
            # The script's garbage is for its own process to finalise.
            gc.freeze()
            earlier = set(self._copies)
            while len(earlier) >= cores_to_use():
                earlier.difference_update(wait(earlier))
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(STEP_SECONDS)
            self._context.divert(messages)
            self._context.send({"type": "result", "value": work()})
            flush_output()
        finally:
            os._exit(0)

    def _report(self, copy: _Copy) -> None:
        status = 0
        # The script may have waited for any child.
        with contextlib.suppress(ChildProcessError):
            status = os.waitstatus_to_exitcode(os.waitpid(copy.pid, 0)[1])
        how = f"took more than {STEP_SECONDS} s" if status == -signal.SIGALRM else describe_exit(status)
        result: Any = Died(how, {})
        with copy.messages as messages, contextlib.suppress(wire.WireError):
            messages.seek(0)
            while (message := wire.read(messages)) is not None:
                if message["type"] == "result":
                    result = message["value"]
                else:
                    result = Died(how, message["event"])
                    self._context.send(message)
        copy.ended(result)
