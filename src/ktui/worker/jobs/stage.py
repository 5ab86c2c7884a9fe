"""Keeps copies of another machine's source files in the scratch folder."""

import contextlib
import glob
import hashlib
import os

from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext
from ktui.worker.jobs.files import replace_file


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@job
def update(
    context: JobContext, folder: str, digests: dict[str, str], contents: dict[str, bytes], absent: list[str]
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
    return [path for path in stale if path not in contents]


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
