"""Recovering a kernel's tensors after a hardware exception."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ktui.hosts.host import Host
from ktui.model.task import Task
from ktui.vendors.vendor import Feature


@dataclass(frozen=True)
class DumpedTensor:
    role: str
    """`input`, `output` or `workspace`."""
    index: int
    """Among those of its role."""
    dtype: str
    elements: int
    head: Sequence[float]
    """Its first values."""


@dataclass(frozen=True)
class DumpedRun:
    status: int
    log: str
    """The path, on the host, of all that the script printed."""
    tensors: tuple[DumpedTensor, ...]


class CrashDump(Feature, ABC):
    module = "crash_dump"
    description = "dump a kernel's tensors on a hardware exception"

    @abstractmethod
    def run(
        self,
        host: Host,
        python: str,
        argv: Sequence[str],
        cwd: str | None,
        env: Mapping[str, str],
        task: Task,
    ) -> DumpedRun:
        """Runs a script, which is `argv[0]`, with the dump and device prints switched on."""
