"""Keeps copies of another machine's source files in the scratch folder, and what their runs write."""

import contextlib
import glob
import hashlib
import os
import shutil
from pathlib import Path

from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext
from ktui.worker.core.folders import data_folder
from ktui.worker.jobs.files import replace_file
from ktui.worker.jobs.renaming import replacing


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@job
def update(
    context: JobContext,
    root: str,
    folder: str,
    digests: dict[str, str],
    contents: dict[str, bytes],
    absent: list[str],
) -> list[str]:
    """Makes `folder` and brings the files up to date. Returns those whose contents it still needs."""
    os.makedirs(folder, exist_ok=True)
    for path in absent:
        with contextlib.suppress(OSError):
            os.unlink(path)
    stale = [path for path, expected in digests.items() if _digest_of(path) != expected]
    for path in filter(contents.__contains__, stale):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        replace_file(path, contents[path])
        _drop_bytecode(path)
    _marker(root).touch()
    return [path for path in stale if path not in contents]


@job
def keep_written(context: JobContext, root: str) -> list[str]:
    """Copies what has been written under `root` since the last update to a folder that outlasts the link.

    Returns the paths of the copies. Each replaces that of an earlier run, as the file itself would.
    """
    updated_at = _marker(root).stat().st_mtime_ns
    top, kept = Path(data_folder("written")), []
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if name != "__pycache__"]
        for path in (Path(folder, name) for name in names):
            if path.lstat().st_mtime_ns > updated_at and path.is_file() and not path.is_symlink():
                copy = top / path.relative_to(root)
                top.mkdir(mode=0o700, parents=True, exist_ok=True)
                copy.parent.mkdir(parents=True, exist_ok=True)
                with path.open("rb") as written, replacing(copy) as file:
                    shutil.copyfileobj(written, file)
                kept.append(str(copy))
    return sorted(kept)


def _marker(root: str) -> Path:
    """Its time is that of the last update."""
    return Path(f"{root}.updated")


def _digest_of(path: str) -> str | None:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return digest(file.read())
    return None


def _drop_bytecode(path: str) -> None:
    """Python would trust it after an edit that keeps the size, within the same second."""
    folder, name = os.path.split(path)
    stem = os.path.join(folder, "__pycache__", name.removesuffix(".py"))
    for compiled in glob.glob(glob.escape(stem) + ".*.pyc"):
        with contextlib.suppress(OSError):
            os.unlink(compiled)
