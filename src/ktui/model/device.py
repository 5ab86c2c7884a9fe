"""Accelerators on a host."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ktui.model.wire import Event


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
    temperature_celsius: float | None = None
    power_watts: float | None = None
    power_limit_watts: float | None = None
    clock_mhz: float | None = None
    max_clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    target_id: str | None = None
    """The architecture in full, such as `gfx942:sramecc+:xnack-`."""
    pci_address: str | None = None
    compute_units: int | None = None
    wave_size: int | None = None
    shared_bytes: int | None = None
    """The shared memory or LDS that one block may use."""
    cache_bytes: Mapping[str, int] = field(default_factory=dict)
    """By level, such as `L2`."""
    driver: str | None = None
    warnings: tuple[str, ...] = ()
    """What may disturb a measurement, such as throttling."""
    source: str = ""
    """The tools that gave these figures."""
    partitions: tuple[str, ...] = ()
    """The ids of the parts that it is split into, where a choice of device needs them."""


@dataclass(frozen=True)
class Sample(Event):
    """One quick reading of a device's sensors."""

    seconds: float
    """Since sampling began."""
    clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    power_watts: float | None = None
    temperature_celsius: float | None = None
