"""Finds the host's Python that has TileLang."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator

from ktui.worker.context import JobContext, JobError

_HAS_TILELANG = "import importlib.util as u,sys;sys.exit(not u.find_spec('tilelang'))"


def _candidates(near: str) -> Iterator[tuple[str, str]]:
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if os.environ.get(variable):
            yield os.path.join(os.environ[variable], "bin", "python"), "the active environment"
    folder = os.path.abspath(os.path.expanduser(near))
    while folder != os.path.dirname(folder):
        yield os.path.join(folder, ".venv", "bin", "python"), "the project's .venv"
        folder = os.path.dirname(folder)
    for name in ("python", "python3"):
        yield shutil.which(name) or name, "PATH"
    yield sys.executable, "ktui's own"


def find(context: JobContext, near: str) -> dict[str, str]:
    tried: list[str] = []
    for path, origin in _candidates(near):
        if path in tried or not os.access(path, os.X_OK):
            continue
        tried.append(path)
        if subprocess.run([path, "-c", _HAS_TILELANG], capture_output=True, check=False).returncode == 0:
            return {"path": path, "origin": origin}
    next_step = "Install it with `pip install tilelang torch`, or name an interpreter with --python."
    raise JobError("unavailable", "No Python with TileLang was found.", next_step, tuple(tried))
