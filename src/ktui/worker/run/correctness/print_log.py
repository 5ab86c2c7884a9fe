"""Sends what a kernel prints to a file, where no flood can reach the link."""

import contextlib
import ctypes
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ktui.worker.core.folders import cache_folder

_KEPT_LOGS = 8


def log_folder() -> str:
    return cache_folder("prints")


def new_log() -> str:
    folder = Path(log_folder())
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(OSError):
        for old in sorted(folder.glob("*.log"), key=os.path.getmtime)[:-_KEPT_LOGS]:
            old.unlink()
    descriptor, path = tempfile.mkstemp(".log", "kernel-", folder)
    os.close(descriptor)
    return path


def count_lines(path: str, start: int) -> int:
    with open(path, "rb") as log:
        log.seek(start)
        return sum(1 for _ in log)


@contextlib.contextmanager
def output_appended_to(path: str) -> Iterator[None]:
    _flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    log = os.open(path, os.O_WRONLY | os.O_APPEND)
    for descriptor in saved:
        os.dup2(log, descriptor)
    os.close(log)
    try:
        yield
    finally:
        _flush()
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


def _flush() -> None:
    """Drivers print through the C library, which has buffers of its own."""
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    ctypes.CDLL(None).fflush(None)
