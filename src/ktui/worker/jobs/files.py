"""Files on the host."""

import contextlib
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from ktui.model.probe import Probe
from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext, JobError
from ktui.worker.jobs.renaming import replacing

HEAD_BYTES = 64 * 1024
READ_LIMIT = 256 * 2**20
SKIPPED_FOLDERS = frozenset({".git", ".venv", "venv", "node_modules", "__pycache__", "site-packages"})

# Polling works on network file systems and through any editor's way of saving.
_POLL_SECONDS = 0.02
_SETTLE_SECONDS = 0.01
_HALF_SAVED_SECONDS = 1.0


@dataclass(frozen=True)
class FileContent:
    data: bytes
    stamp: str | None


def replace_file(path: str, data: bytes, last_check: Callable[[], None] = lambda: None) -> None:
    """`last_check` may raise to prevent it."""
    with replacing(path, last_check) as file:
        file.write(data)


def stamp(path: str) -> str | None:
    """Changes whenever the file does. `None` if there is no such file."""
    try:
        return stamp_of(os.stat(os.path.expanduser(path)))
    except (OSError, ValueError):
        return None


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def poll_for_change(known: dict[str, str | None], sleep: Callable[[float], None]) -> dict[str, str | None]:
    """Returns the new stamps once a file differs from `known` and has stopped changing."""
    previous, unchanged_for = known, 0.0
    while True:
        pause = _POLL_SECONDS if previous == known else _SETTLE_SECONDS
        sleep(pause)
        current = {path: stamp(path) for path in known}
        unchanged_for = unchanged_for + pause if current == previous else 0
        changed = [now for path, now in current.items() if now != known[path]]
        patience = _HALF_SAVED_SECONDS if any(map(_may_be_half_saved, changed)) else 0
        if changed and unchanged_for > patience:
            return current
        previous = current


def _may_be_half_saved(stamp: str | None) -> bool:
    """An editor empties a file, or moves it away, before it writes."""
    return stamp is None or stamp.split(":")[1] == "0"


def open_regular(path: str) -> BinaryIO:
    """Refuses a pipe or a device, whose reading might never end."""
    path = os.path.expanduser(path)
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError(0, "Not a regular file", path)
    return open(path, "rb")


def list_files(folder: str, limit: int, depth: int) -> list[str]:
    """Paths below `folder`, the shallowest first."""
    found: list[str] = []
    pending = deque([("", 1)])
    while pending and len(found) < limit:
        prefix, level = pending.popleft()
        with contextlib.suppress(OSError), os.scandir(os.path.join(folder, prefix)) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if not entry.is_dir():
                    found.append(prefix + entry.name)
                elif level < depth and entry.name not in SKIPPED_FOLDERS:
                    pending.append((f"{prefix}{entry.name}/", level + 1))
    return found[:limit]


def describe(path: str, limit: int = 2000, depth: int = 6) -> Probe:
    """Enough of a file or folder to tell its kind."""
    path = os.path.abspath(os.path.expanduser(path))
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        return Probe(path, is_folder=True, entries=list_files(path, limit, depth))
    with open_regular(path) as file:
        return Probe(path, is_folder=False, head=file.read(HEAD_BYTES), size=status.st_size)


@job
def probe(context: JobContext, path: str, limit: int, depth: int) -> Probe:
    return describe(path, limit, depth)


@job
def heads(context: JobContext, paths: Sequence[str], size: int) -> list[str]:
    """The start of each text file, which is empty for one that cannot be read."""
    found = dict.fromkeys(paths, "")
    for path in paths:
        with contextlib.suppress(OSError), open_regular(path) as file:
            found[path] = file.read(size).decode(errors="replace")
    return [found[path] for path in paths]


@job
def absolute(context: JobContext, path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


@job
def stamps(context: JobContext, paths: Sequence[str]) -> list[str | None]:
    return [stamp(path) for path in paths]


@job
def watch(context: JobContext, known: dict[str, str | None]) -> dict[str, str | None]:
    return poll_for_change(known, time.sleep)


@job
def read(context: JobContext, path: str) -> FileContent:
    with open_regular(path) as file:
        status = os.fstat(file.fileno())
        if status.st_size > READ_LIMIT:
            raise JobError("input", f"{path} is larger than the limit of {READ_LIMIT >> 20} MiB.")
        return FileContent(file.read(), stamp_of(status))


@job
def write(context: JobContext, path: str, data: bytes, expected_stamp: str | None) -> str | None:
    def check_unchanged() -> None:
        if stamp(path) != expected_stamp:
            cause = f"{path} changed since it was read." if expected_stamp else f"{path} already exists."
            raise JobError("input", cause, "Nothing was written.")

    replace_file(os.path.expanduser(path), data, check_unchanged)
    return stamp(path)
