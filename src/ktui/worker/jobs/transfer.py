"""Sends files to the cache on ktui's machine."""

import contextlib
import hashlib
import os
import stat
from dataclasses import dataclass

from ktui.model.wire import Event
from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext, JobError
from ktui.worker.jobs.files import open_regular, stamp, stamp_of

_CHUNK_BYTES = 256 * 1024


@dataclass(frozen=True)
class Planned(Event):
    sizes: dict[str, int]
    """The size of each file that will follow."""
    absent: list[str]


@dataclass(frozen=True)
class FileStarted(Event):
    name: str


@dataclass(frozen=True)
class Chunk(Event):
    data: bytes


@dataclass(frozen=True)
class FileEnded(Event):
    stamp: str
    sha256: str


@job
def send(context: JobContext, folder: str, cached: dict[str, str | None], required: bool) -> None:
    """Sends the files whose stamps differ from `cached`. Unless they are `required`, some may be absent."""
    paths = {name: os.path.join(os.path.expanduser(folder), name) for name in cached}
    sizes: dict[str, int] = {}
    absent: list[str] = []
    for name, path in paths.items():
        if required:
            open_regular(path).close()
        status = _regular_status(path)
        if status is None:
            absent.append(name)
        elif stamp_of(status) != cached[name]:
            sizes[name] = status.st_size
    context.emit(Planned(sizes, absent))
    for name in sizes:
        _send_file(context, name, paths[name])


def _regular_status(path: str) -> os.stat_result | None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return status
    return None


def _send_file(context: JobContext, name: str, path: str) -> None:
    digest = hashlib.sha256()
    with open_regular(path) as file:
        before = stamp_of(os.fstat(file.fileno()))
        context.emit(FileStarted(name))
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
            context.emit(Chunk(chunk))
            if stamp(path) != before:
                raise JobError(
                    "input", f"{path} changed while it was copied.", "Try again once it is written."
                )
    context.emit(FileEnded(before, digest.hexdigest()))
