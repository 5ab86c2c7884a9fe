"""Accelerators on a host."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DeviceProcess:
    pid: int
    name: str = ""
    user: str | None = None
    memory_bytes: int | None = None


@dataclass(frozen=True)
class Device:
    """One reading of a device. `None` is a figure that the tool did not give."""

    vendor: str
    index: int
    name: str
    arch: str | None = None
    """The name of the target that runs on it."""
    uuid: str | None = None
    load_percent: float | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    processes: tuple[DeviceProcess, ...] = ()
