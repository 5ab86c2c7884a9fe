"""Waits for files to be saved."""

from collections.abc import Mapping, Sequence

from ktui.model.location import LOCAL
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.worker.files import stamp

Stamps = Mapping[str, str | None]

# Polling works on network file systems and through any editor's way of saving.
_LOCAL_INTERVAL = 0.02
_REMOTE_INTERVAL = 0.1


def take_stamps(bench: Bench, host: str, paths: Sequence[str]) -> Stamps:
    found = [stamp(path) for path in paths] if host == LOCAL else bench.host(host).stamps(paths)
    return dict(zip(paths, found, strict=True))


def wait_for_change(bench: Bench, host: str, stamps: Stamps, task: Task) -> Stamps:
    """Returns the new stamps once a file differs from `stamps` and has stopped changing."""
    previous = stamps
    while True:
        task.sleep(_LOCAL_INTERVAL if host == LOCAL else _REMOTE_INTERVAL)
        current = take_stamps(bench, host, list(stamps))
        if current != stamps and current == previous:
            return current
        previous = current
