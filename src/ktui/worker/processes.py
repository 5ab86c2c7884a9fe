"""Ending a job and everything that it started."""

import contextlib
import glob
import os
import signal


def kill_tree(pid: int) -> None:
    """Kills a process group, and descendants that left it."""
    for member in [pid, *descendants(pid)]:
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(member, signal.SIGKILL)


def descendants(pid: int) -> list[int]:
    found: list[int] = []
    for listing in glob.glob(f"/proc/{pid}/task/*/children"):
        with contextlib.suppress(OSError), open(listing) as children:
            for child in map(int, children.read().split()):
                found += [child, *descendants(child)]
    return found


def describe_exit(status: int) -> str:
    """`status` as `subprocess` gives it: negative for a signal."""
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name} ({signal.strsignal(-status)})"
    except ValueError:
        return f"was killed by signal {-status}"
