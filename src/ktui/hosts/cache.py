"""Copies of remote files: verified on arrival, checked against the host on each use, and bounded in size.

A remote folder has a mirror, `KEY/files`. Beside it, `KEY/stamps` holds a record for each copy: the
original's stamp and the copy's own. A copy is trusted only while both still hold, so a kill at any moment,
or a second ktui, costs at most a download. A record's time is its copy's last use.
"""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from ktui.hosts.job import EventListener
from ktui.model.errors import InputError, UnavailableError
from ktui.model.task import Task
from ktui.model.text import format_bytes, plural
from ktui.model.wire import Event
from ktui.storage.folders import cache_folder
from ktui.worker.jobs import transfer
from ktui.worker.jobs.files import replace_file, stamp, stamp_of

_LAYOUT = "remote-1"
_PARTIAL = ".ktui-partial-"
_ABANDONED_SECONDS = 600

Sender = Callable[[dict[str, str | None], EventListener], None]
"""Has the host send what differs from the given stamps."""


def mirror(host: str, folder: str, names: Sequence[str], limit: int, send: Sender, task: Task) -> Path:
    """Returns the mirror of `folder`, with `names` in it up to date."""
    for name in names:
        if not name or "\0" in name or name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise InputError(f"{name!r} is not a path inside {host}:{folder}.")
    key = hashlib.sha256(os.fsencode(f"{host}\0{folder}")).hexdigest()[:24]
    try:
        download = _Download(cache_folder(_LAYOUT) / key, host, names, limit, task)
        with contextlib.closing(download):
            send(download.cached, download.take)
    except OSError as error:
        cause = f"Cannot keep a copy from {host} in the cache: {error.strerror}."
        raise UnavailableError(cause, "Free some space, or point XDG_CACHE_HOME at another disk.") from error
    return download.files


class _Download:
    def __init__(self, entry: Path, host: str, names: Sequence[str], limit: int, task: Task) -> None:
        self._entry = entry
        self._host = host
        self._limit = limit
        self._task = task
        self.files = entry / "files"
        self.files.mkdir(parents=True, exist_ok=True)
        self.cached = {name: self._cached_stamp(name) for name in names}
        self._label = self._name = ""
        self._total = self._done = 0
        self._partial: BinaryIO | None = None
        self._digest = hashlib.sha256()

    def take(self, event: Event) -> None:
        match event:
            case transfer.Planned():
                self._plan(event.sizes, event.absent)
            case transfer.FileStarted() if event.name in self.cached:
                self._begin(event.name)
            case transfer.Chunk() if self._partial:
                self._partial.write(event.data)
                self._digest.update(event.data)
                self._done += len(event.data)
                self._task.report(self._label, min(1.0, self._done / max(1, self._total)))
            case transfer.FileEnded() if self._partial:
                self._finish(self._partial, event.stamp, event.sha256)

    def close(self) -> None:
        if partial := self._partial:
            Path(partial.name).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                partial.close()

    def _cached_stamp(self, name: str) -> str | None:
        record = self._entry / "stamps" / name
        with contextlib.suppress(OSError, ValueError):
            original, own = record.read_text().split()
            if own == stamp(str(self.files / name)):
                _mark_used(record)
                return original
        return None

    def _plan(self, sizes: dict[str, int], absent: list[str]) -> None:
        for name in self.cached.keys() & absent:
            _remove(self._entry, name)
        if not sizes:
            return
        self._total = sum(sizes.values())
        what = PurePosixPath(next(iter(sizes))).name if len(sizes) == 1 else plural(len(sizes), "file")
        self._label = f"Fetching {what} ({format_bytes(self._total)})"
        kept = {self.files / name for name in self.cached}
        unchanged = (self.files / name for name in self.cached.keys() - sizes.keys())
        needed = self._total + sum(path.stat().st_size for path in unchanged if path.is_file())
        if needed > self._limit:
            sizes_text = f"{format_bytes(needed)}, and the cache holds {format_bytes(self._limit)}"
            cause = f"Fetching {what} from {self._host} needs {sizes_text}."
            raise InputError(cause, "Raise remote.cache_mib in the config, or run ktui on the host.")
        _evict(self._entry, self._limit - needed, kept)
        self._task.report(self._label, 0.0)

    def _begin(self, name: str) -> None:
        self._name, self._digest = name, hashlib.sha256()
        self.files.mkdir(parents=True, exist_ok=True)
        self._partial = (self._entry / f"{_PARTIAL}{os.urandom(6).hex()}").open("xb")

    def _finish(self, partial: BinaryIO, original_stamp: str, sha256: str) -> None:
        partial.flush()
        if self._digest.hexdigest() != sha256:
            raise UnavailableError(f"{self._name} was damaged on its way from {self._host}.", "Try again.")
        copy, record = self.files / self._name, self._entry / "stamps" / self._name
        for path in (copy, record):
            path.parent.mkdir(parents=True, exist_ok=True)
        os.replace(partial.name, copy)
        self._partial = None
        # By descriptor, because the name may already be that of another ktui's copy.
        with partial:
            own_stamp = stamp_of(os.fstat(partial.fileno()))
        replace_file(str(record), f"{original_stamp} {own_stamp}".encode())
        _mark_used(record)


def _mark_used(record: Path) -> None:
    """With the exact time: the file system's own clock ticks too slowly to order quick uses."""
    now = time.time_ns()
    os.utime(record, ns=(now, now))


def _evict(current: Path, room: int, kept: set[Path]) -> None:
    """Removes the least recently used copies until those not `kept` fit in `room`."""
    copies: list[tuple[float, int, Path, str]] = []
    for entry in current.parent.iterdir():
        _tidy(entry)
        for folder, _, names in os.walk(entry / "files"):
            for path in {Path(folder, name) for name in names} - kept:
                name = str(path.relative_to(entry / "files"))
                with contextlib.suppress(OSError):
                    record = entry / "stamps" / name
                    used = record.stat().st_mtime if record.exists() else 0.0
                    copies.append((used, path.stat().st_size, entry, name))
    excess = sum(size for _, size, _, _ in copies) - room
    for _, size, entry, name in sorted(copies):
        if excess <= 0:
            break
        _remove(entry, name)
        excess -= size


def _tidy(entry: Path) -> None:
    """Removes what a killed download left, and the mirror itself once it has long been empty."""
    for path in (*entry.glob(f"{_PARTIAL}*"), entry / "stamps", entry / "files", entry):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                (path.rmdir if path.is_dir() else path.unlink)()


def _remove(entry: Path, name: str) -> None:
    for part in ("stamps", "files"):
        path = entry / part / name
        with contextlib.suppress(OSError):
            path.unlink()
            for folder in list(path.parents)[: len(PurePosixPath(name).parts) - 1]:
                folder.rmdir()
