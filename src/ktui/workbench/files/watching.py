"""Waits for files to be saved."""

from collections.abc import Mapping, Sequence

from ktui.model.errors import UnavailableError
from ktui.model.location import LOCAL
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.worker.jobs.files import poll_for_change, stamp, watch

Stamps = Mapping[str, str | None]

_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 10


def take_stamps(bench: Bench, host: str, paths: Sequence[str]) -> Stamps:
    found = [stamp(path) for path in paths] if host == LOCAL else bench.host(host).stamps(paths)
    return dict(zip(paths, found, strict=True))


def wait_for_change(bench: Bench, host: str, stamps: Stamps, task: Task) -> Stamps:
    """Returns the new stamps once a file differs from `stamps` and has stopped changing.

    It outlasts a dropped link, and then sees a save that was made meanwhile.
    """
    if host == LOCAL:
        return poll_for_change(dict(stamps), task.sleep)
    from ktui.hosts.diagnosis import LoginError

    delay = _FIRST_RETRY_SECONDS
    attended = bench.attendant.on_status is not None
    while True:
        try:
            return dict(bench.host(host).call(watch(dict(stamps)), task=task))
        except UnavailableError as error:
            if isinstance(error, LoginError) and not attended:
                raise
        task.sleep(delay)
        delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
        while attended and bench.host(host).status.state != "connected":
            task.sleep(_FIRST_RETRY_SECONDS)
            delay = _FIRST_RETRY_SECONDS
