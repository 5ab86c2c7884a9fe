"""Files on the host."""

import contextlib
import os
import stat
from collections import deque
from typing import Any

from ktui.worker.context import JobContext, JobError

HEAD_BYTES = 64 * 1024
SKIPPED_FOLDERS = frozenset({".git", ".venv", "venv", "node_modules", "__pycache__", "site-packages"})


def replace_file(path: str, data: bytes) -> None:
    """Writes by rename, keeping the file's mode and any link to it."""
    path = os.path.realpath(path)
    folder, name = os.path.split(path)
    temporary = os.path.join(folder, f".{name[:64]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(temporary, stat.S_IMODE(os.stat(path).st_mode))
            file.write(data)
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)


def stamp(path: str) -> str | None:
    """Changes whenever the file does. `None` if there is no such file."""
    try:
        status = os.stat(os.path.expanduser(path))
    except OSError:
        return None
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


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


def describe(path: str, limit: int = 2000, depth: int = 6) -> dict[str, Any]:
    """Enough of a file or folder to tell its kind."""
    path = os.path.abspath(os.path.expanduser(path))
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        return {"path": path, "is_folder": True, "entries": list_files(path, limit, depth)}
    if not stat.S_ISREG(status.st_mode):
        raise OSError(0, "Not a regular file", path)
    with open(path, "rb") as file:
        return {"path": path, "is_folder": False, "head": file.read(HEAD_BYTES), "size": status.st_size}


def probe(context: JobContext, path: str, limit: int, depth: int) -> dict[str, Any]:
    return describe(path, limit, depth)


def stamps(context: JobContext, paths: list[str]) -> list[str | None]:
    return [stamp(path) for path in paths]


def read(context: JobContext, path: str) -> dict[str, Any]:
    current = stamp(path)
    with open(os.path.expanduser(path), "rb") as file:
        return {"data": file.read(), "stamp": current}


def write(context: JobContext, path: str, data: bytes, expected_stamp: str | None) -> str | None:
    if stamp(path) != expected_stamp:
        cause = f"{path} changed since it was read." if expected_stamp else f"{path} already exists."
        raise JobError("input", cause, "Nothing was written.")
    replace_file(os.path.expanduser(path), data)
    return stamp(path)
