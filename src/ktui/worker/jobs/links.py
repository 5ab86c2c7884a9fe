"""Where paths lead."""

import os

from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext


def real_path(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


@job
def real_paths(context: JobContext, paths: list[str]) -> list[str]:
    return list(map(real_path, paths))
