"""Keeps two ktui processes, or threads, from changing one store at the same time."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

_PATIENCE_SECONDS = 10
_POLL_SECONDS = 0.002


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Around reading, changing and writing back a file in or below `folder`. It does not nest.

    The folder itself is locked, so no lock file is left, and a kill frees it. The work goes ahead unlocked
    where the file system has no locks, or if the holder seems to be stopped.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            _acquire(descriptor)
        yield


def _acquire(descriptor: int) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(_POLL_SECONDS)
