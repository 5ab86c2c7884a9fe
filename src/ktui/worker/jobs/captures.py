"""Folders for a profiler's output."""

import os
import shutil
import tempfile

from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext


@job
def new_folder(context: JobContext, parent: str) -> str:
    return tempfile.mkdtemp(prefix="profile-", dir=parent)


@job
def remove(context: JobContext, paths: list[str]) -> None:
    for path in paths:
        (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)
