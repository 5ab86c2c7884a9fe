"""What is seen of an unedited program's launches."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from ktui.model.kernel import LaunchGroup


class LaunchShape(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    """Static and dynamic together."""


class TimedLaunch(NamedTuple):
    shape: LaunchShape
    milliseconds: float


@dataclass(frozen=True)
class LaunchLog:
    launches: Mapping[str, Sequence[TimedLaunch]] = field(default_factory=dict)
    """By symbol. A kernel whose launch was only seen to start has an empty list."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    """The error of each symbol that the runtime refused to launch."""
    fault: str = ""
    """An error on the device, which the runtime ties to no kernel."""
    unseen: str = ""
    """Why nothing was recorded, whatever was launched."""
    notes: tuple[str, ...] = ()


class LaunchRecorder:
    """This base records nothing."""

    method: ClassVar[str] = ""

    def environment(self, log: str) -> dict[str, str]:
        """Returns the variables that make a program write its launches to the file `log`."""
        return {}

    def read(self, log: str) -> LaunchLog:
        return LaunchLog(unseen="ktui cannot watch launches on this runtime")


def group_launches(launches: Sequence[TimedLaunch]) -> tuple[LaunchGroup, ...]:
    """Returns a group for each shape. The one that takes the most time in all comes first."""
    times: dict[LaunchShape, list[float]] = defaultdict(list)
    for launch in launches:
        times[launch.shape].append(launch.milliseconds)
    return tuple(
        LaunchGroup(*shape, len(found), statistics.median(found), _spread(found), min(found), max(found))
        for shape, found in sorted(times.items(), key=lambda pair: -sum(pair[1]))
    )


def _spread(times: Sequence[float]) -> float:
    if len(times) < 2:
        return 0.0
    low, _, high = statistics.quantiles(times, n=4, method="inclusive")
    return (high - low) / 2
