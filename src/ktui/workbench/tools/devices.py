"""A host's devices, now and over time."""

import contextlib
import re
import statistics
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NoReturn

from ktui.hosts.host import Host
from ktui.model.device import Device, Sample
from ktui.model.errors import CancelledError, KtuiError, UnavailableError
from ktui.model.task import Task
from ktui.model.text import format_bytes, plural
from ktui.model.wire import Event
from ktui.vendors.features.devices import Devices
from ktui.vendors.registry import features, find_vendor
from ktui.workbench.bench import Bench
from ktui.worker.jobs.devices import present, with_signs

POLL_SECONDS = 2.0
SAMPLE_LIMIT = 100_000
"""A run keeps its latest samples."""

_RETRY_SECONDS = 30.0
_FIXED = ("compute_units", "wave_size", "shared_bytes", "cache_bytes")


def read_devices(bench: Bench, host: str | None = None) -> list[Device]:
    """Of every vendor whose tools answer. `take_inventory` also says why the others do not."""
    devices: list[Device] = []
    for reader in features(Devices):
        with contextlib.suppress(UnavailableError):
            devices += reader.read(bench.host(host))
    return devices


def likely_vendors(bench: Bench, host: str, task: Task) -> set[str]:
    """Those that may have a device there. It runs no tool and, on this machine, starts no worker."""
    machine, readers = bench.host(host), features(Devices)
    signs = {reader.vendor.name: list(reader.signs) for reader in readers}
    seen = with_signs(signs) if machine.is_local else None
    while seen is None:
        if not _link_is_down(machine):
            with contextlib.suppress(UnavailableError):
                seen = machine.call(present(signs), task=task)
        if seen is None:
            task.sleep(POLL_SECONDS)
    configured = (each for each in readers if any(spec.name in machine.tool_paths for spec in each.tools))
    return {*seen, *(reader.vendor.name for reader in configured)}


def watch_devices(
    bench: Bench,
    host: str,
    vendor: str,
    on_reading: Callable[[Sequence[Device] | KtuiError], None],
    task: Task,
) -> NoReturn:
    """Reads one vendor's devices until cancelled. After a failure it asks less and less often."""
    machine, reader, pause = bench.host(host), find_vendor(vendor).feature(Devices), POLL_SECONDS
    while True:
        if _link_is_down(machine):
            on_reading(UnavailableError(f"The link to {host} is down."))
            task.sleep(POLL_SECONDS)
            continue
        try:
            devices = reader.read(machine)
        except CancelledError:
            raise
        except KtuiError as error:
            on_reading(error)
            pause = min(pause * 2, _RETRY_SECONDS)
        else:
            on_reading(devices)
            pause = POLL_SECONDS if devices else _RETRY_SECONDS
        task.sleep(pause)


def _link_is_down(host: Host) -> bool:
    """A poll would then hurry the reconnection, which backs off on purpose."""
    return host.status.state in ("reconnecting", "failed")


def with_properties(reading: Device, described: Collection[Device]) -> Device:
    """A quick reading, with the fixed properties from an earlier description of the same device."""
    for device in described:
        if (device.vendor, device.index) == (reading.vendor, reading.index):
            return replace(reading, **{name: getattr(device, name) for name in _FIXED})
    return reading


def device_record(device: Device) -> dict[str, Any]:
    return asdict(device)


def short_name(device: Device) -> str:
    """`H100 80GB` for `NVIDIA H100 80GB HBM3`."""
    name = re.sub(r".*\[(.+)\].*", r"\1", device.name[:200])
    brands = rf"{re.escape(find_vendor(device.vendor).title)}|GeForce|Tesla|Radeon|Instinct"
    short = " ".join(re.sub(rf"\b(?:{brands}|HBM\w*)\b", "", name).split())
    return short if re.match(r"[A-Za-z]", short) else name


def device_properties(device: Device) -> list[str]:
    """The fixed facts that are known, in the vendor's own words."""
    words = find_vendor(device.vendor).feature(Devices)
    facts = (
        device.target_id or device.arch,
        device.compute_units and plural(device.compute_units, words.unit_name),
        device.wave_size and f"{words.wave_name} {device.wave_size}",
        device.shared_bytes and f"{words.shared_name} {format_bytes(device.shared_bytes)}",
        *(f"{level} {format_bytes(size)}" for level, size in device.cache_bytes.items()),
        device.pci_address and f"PCI {device.pci_address}",
        device.driver and f"driver {device.driver}",
    )
    return [fact for fact in facts if isinstance(fact, str) and fact]


def figure_text(value: float | None, unit: str) -> str:
    return "-" if value is None else f"{value:.0f}{unit}"


def memory_text(device: Device) -> str:
    used, total = device.memory_used_bytes, device.memory_total_bytes
    if total is None:
        return "-" if used is None else format_bytes(used)
    return f"{'-' if used is None else f'{used / 2**30:.1f}'}/{total / 2**30:.0f} GiB"


def users_text(device: Device) -> str:
    return ", ".join(dict.fromkeys(each.user or each.name or f"pid {each.pid}" for each in device.processes))


@dataclass
class SensorLog:
    """Empty if the device has no sensors that are cheap to read."""

    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=SAMPLE_LIMIT))

    def record(self) -> dict[str, Any]:
        """The least, median and greatest of each sensor that answered."""
        record: dict[str, Any] = {"samples": len(self.samples)}
        for name in ("clock_mhz", "memory_clock_mhz", "power_watts", "temperature_celsius"):
            if values := [value for each in list(self.samples) if (value := getattr(each, name)) is not None]:
                record[name] = {"min": min(values), "median": statistics.median(values), "max": max(values)}
        return record

    def summary(self) -> str:
        """Such as `1400-2100 MHz, up to 702 W`."""
        record, parts = self.record(), []
        if clock := record.get("clock_mhz"):
            parts.append("-".join(dict.fromkeys(f"{clock[end]:.0f}" for end in ("min", "max"))) + " MHz")
        if power := record.get("power_watts"):
            parts.append(f"up to {power['max']:.0f} W")
        return ", ".join(parts)


@contextlib.contextmanager
def sampling(
    bench: Bench, host: str | None, device: Device | None, interval_seconds: float = 0.02
) -> Iterator[SensorLog]:
    """Samples clocks and power while the block runs. Sensors that fail never fail the block."""
    log = SensorLog()
    sampler = device and find_vendor(device.vendor).feature(Devices).sampler(device, interval_seconds)
    if not sampler:
        yield log
        return
    task, started = Task(), threading.Event()

    def note(event: Event) -> None:
        if isinstance(event, Sample):
            log.samples.append(event)
            started.set()

    def collect() -> None:
        with contextlib.suppress(KtuiError):
            bench.host(host).call(sampler, task=task, on_event=note)
        started.set()

    collector = threading.Thread(target=collect, name="ktui sensors", daemon=True)
    collector.start()
    try:
        started.wait(POLL_SECONDS)
        yield log
    finally:
        task.cancel()
        collector.join(POLL_SECONDS)
