"""Ending a job and everything that it started."""

import contextlib
import os
import signal
import time
from collections.abc import Container

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_DYING_SECONDS = 0.5
_SPARE_CORES = 1
_MOST_CHILDREN = 32
_BYTES_PER_CHILD = 2**30

try:
    import ctypes

    _prctl = ctypes.CDLL(None).prctl
except (ImportError, OSError, AttributeError):
    _prctl = None  # type: ignore[assignment]


def adopt_orphans() -> None:
    """On Linux, keeps a descendant that turns daemon below this process, where `kill_tree` finds it."""
    _set_option(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent(enabled: bool = True) -> None:
    _set_option(_PR_SET_PDEATHSIG, signal.SIGKILL if enabled else 0)


def kill_tree(pid: int) -> None:
    """Kills a process group, and descendants that left it."""
    for member in [pid, *descendants(pid)]:
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(member, signal.SIGKILL)


def kill_strays(known: Container[int]) -> None:
    """Kills every child but the `known`, and collects those that have died."""
    # A child that is dying hands its own to this process, perhaps after the list was read.
    deadline = time.monotonic() + _DYING_SECONDS
    while strays := [pid for pid in children(os.getpid()) if pid not in known]:
        for pid in strays:
            kill_tree(pid)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        if time.monotonic() > deadline:
            return
        time.sleep(0.002)


def children(pid: int) -> list[int]:
    if not os.path.exists("/proc/thread-self/children"):
        return [child for child in map(int, filter(str.isdigit, _list("/proc"))) if _parent(child) == pid]
    tasks = f"/proc/{pid}/task"
    return [int(child) for task in _list(tasks) for child in _read(f"{tasks}/{task}/children").split()]


def descendants(pid: int) -> list[int]:
    found = children(pid)
    for member in found:
        found.extend(children(member))
    return found


def default_jobs() -> int:
    """Returns how many compilers this host should run at once."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _BYTES_PER_CHILD
    return max(1, min(max(cores - _SPARE_CORES, min(cores, 2)), memory, _MOST_CHILDREN))


def describe_exit(status: int) -> str:
    """`status` as `subprocess` gives it: negative for a signal."""
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name} ({signal.strsignal(-status)})"
    except ValueError:
        return f"was killed by signal {-status}"


def _set_option(option: int, value: int) -> None:
    if _prctl is not None:
        _prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _parent(pid: int) -> int | None:
    after_name = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return int(after_name[1]) if after_name else None


def _list(folder: str) -> list[str]:
    with contextlib.suppress(OSError):
        return os.listdir(folder)
    return []


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""
