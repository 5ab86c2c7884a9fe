"""What the host's own files say about devices and their users."""

import contextlib
import glob
import os
import pwd
import shutil
from collections.abc import Mapping, Sequence

from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext


@job
def present(context: JobContext, signs: Mapping[str, Sequence[str]]) -> list[str]:
    return with_signs(signs)


def with_signs(signs: Mapping[str, Sequence[str]]) -> list[str]:
    """Returns the names for which any sign is there: a glob of paths, or a program on PATH."""
    return [
        name
        for name, wanted in signs.items()
        if any(glob.glob(sign) if os.path.isabs(sign) else shutil.which(sign) for sign in wanted)
    ]


@job
def owners(context: JobContext, pids: Sequence[int]) -> list[str | None]:
    return [_owner(pid) for pid in pids]


def _owner(pid: int) -> str | None:
    try:
        uid = os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return None
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)


@job
def denied(context: JobContext, path: str) -> bool:
    """Whether the device file is there, but not for this user."""
    return os.path.exists(path) and not os.access(path, os.R_OK | os.W_OK)


@job
def variables(context: JobContext, names: Sequence[str]) -> dict[str, str]:
    """Returns those of the environment's variables that are set."""
    return {name: os.environ[name] for name in names if name in os.environ}
