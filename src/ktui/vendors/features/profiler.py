"""Running a program under a vendor's profiler."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ktui.model.errors import UnavailableError
from ktui.model.report import CaptureOptions, Launch
from ktui.model.task import Task
from ktui.vendors.vendor import Feature

if TYPE_CHECKING:
    from ktui.hosts.host import Host


class NoCountersError(UnavailableError):
    """The profiler is there but cannot read the hardware counters. Plain timing still works."""


@dataclass(frozen=True)
class Stage:
    """One run of the program."""

    title: str
    argv: tuple[str, ...]
    folder: str
    """New and empty, on the host, so that no older report can pass for this one."""
    options: CaptureOptions
    deep: bool = False
    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    scanned: Sequence[Launch] = ()
    launches: Sequence[Launch] = ()
    """Those of `scanned` to take again. With no scan, `options.kernels` chooses."""
    symbol_suffix: str = ""
    """A pattern for the end of a script's own symbols. It leaves out the frameworks' kernels."""
    counters: tuple[str, ...] = ()
    """Collect only these: keys of figures, or the profiler's own metric names."""


@dataclass(frozen=True)
class Captured:
    path: str
    """Of the report, on the host."""
    notes: tuple[str, ...] = ()


class Profiler(Feature, ABC):
    module = "profiler"
    description = "capture a profile"

    @abstractmethod
    def tool(self, host: "Host", task: Task) -> str:
        """Returns the profiler's path there. Raises `UnavailableError` if the host has none that works."""

    def timer(self, host: "Host", task: Task) -> str:
        """Does as `tool` does, for a capture whose `options.stages` is `time`."""
        return self.tool(host, task)

    @abstractmethod
    def run(self, host: "Host", stage: Stage, task: Task) -> Captured:
        """Raises an error with the cause and the next step unless a report was written."""
