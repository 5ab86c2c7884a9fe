"""Recovering a kernel's tensors after a hardware exception."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ktui.hosts.host import Host
from ktui.model.task import Task
from ktui.vendors.vendor import Feature


@dataclass(frozen=True)
class DumpRequest:
    python: str
    argv: Sequence[str]
    """The script's path on the host, then its arguments."""
    cwd: str | None
    env: Mapping[str, str]
    overrides: Mapping[str, Any]
    kernel: str | None
    """The one jit function that `overrides` apply to."""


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
    def run(self, host: Host, request: DumpRequest, task: Task) -> DumpedRun:
        """Runs a script with the dump and device prints switched on."""
