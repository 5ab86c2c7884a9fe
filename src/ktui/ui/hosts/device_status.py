"""Polls the current host's devices, for the header and for the Tools pane's graphs."""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary, proxy

from ktui.model.device import Device
from ktui.model.errors import KtuiError
from ktui.model.task import Task
from ktui.model.text import Span
from ktui.ui.shell.frame import AppFrame
from ktui.ui.shell.workspace import Shared

HISTORY_LENGTH = 300
_FIRST_POLL_SECONDS = 0.5
"""Lets the first pane have the processor."""

History = Sequence[tuple[float, Device]]
"""Readings, oldest first, each with its `time.monotonic()`."""


class DeviceMonitor:
    def __init__(self, app: AppFrame) -> None:
        self._app: AppFrame = proxy(app)
        self.figures: Shared[list[Span]] = Shared([])
        """For the header. Empty when there is no device, or no answer."""
        self.devices: Shared[Sequence[Device]] = Shared(())
        """The latest reading of each. It stays when a poll fails."""
        self.problems: dict[str, str] = {}
        """Why the latest poll failed, by vendor."""
        self._history: dict[tuple[str, int], deque[tuple[float, Device]]] = {}
        self._vendors: set[str] = set()
        self._host: str | None = None
        app.workspace.host.listen(self._follow)
        self._follow(app.workspace.host.value)

    def history(self, device: Device) -> History:
        return self._history.get((device.vendor, device.index), ())

    def include(self, vendors: Iterable[str]) -> None:
        """Starts to poll those that it does not yet. Each has its own thread, so none holds up another."""
        for vendor in set(vendors) - self._vendors:
            self._vendors.add(vendor)
            self._poll(vendor)

    def _follow(self, host: str) -> None:
        if host == self._host:
            return
        self._host, bench = host, self._app.bench
        for vendor in self._vendors:
            self._app.background.cancel(f"devices of {vendor}")
        self._vendors, self._history, self.problems = set(), {}, {}
        self._publish([])

        def look(task: Task) -> set[str]:
            task.sleep(_FIRST_POLL_SECONDS)
            from ktui.workbench.tools.devices import likely_vendors

            return likely_vendors(bench, host, task)

        self._app.background.start("", look, self.include, lambda _: None, "devices")

    def _poll(self, vendor: str) -> None:
        from ktui.workbench.tools.devices import watch_devices

        bench, background, host = self._app.bench, self._app.background, self._app.workspace.host.value

        def watch(task: Task) -> None:
            watch_devices(
                bench, host, vendor, lambda news: background.post(task, self._note, vendor, news), task
            )

        background.start(
            "", watch, lambda _: None, lambda bug: self._note(vendor, bug), f"devices of {vendor}"
        )

    def _note(self, vendor: str, reading: Sequence[Device] | KtuiError) -> None:
        devices = list(self.devices.value)
        if isinstance(reading, KtuiError):
            self.problems[vendor] = reading.cause
        else:
            self.problems.pop(vendor, None)
            devices = [*(device for device in devices if device.vendor != vendor), *reading]
            for device in reading:
                history = self._history.setdefault((vendor, device.index), deque(maxlen=HISTORY_LENGTH))
                history.append((time.monotonic(), device))
        self._publish(sorted(devices, key=lambda device: (device.vendor, device.index)))

    def _publish(self, devices: Sequence[Device]) -> None:
        self.devices.set(devices)
        live = [device for device in devices if device.vendor not in self.problems]
        figures = header_figures(live, self._app.bench.host(self._host).device) if live else []
        if figures != self.figures.value:
            self.figures.set(figures)


_monitors: "WeakKeyDictionary[AppFrame, DeviceMonitor]" = WeakKeyDictionary()


def monitor_of(app: AppFrame) -> DeviceMonitor:
    if app not in _monitors:
        _monitors[app] = DeviceMonitor(app)
    return _monitors[app]


def header_figures(devices: Sequence[Device], choice: str | None) -> list[Span]:
    """Of the chosen device or, with none chosen, of the busiest."""
    from ktui.workbench.tools.devices import short_name

    chosen = [device for device in devices if choice in (str(device.index), device.uuid)] if choice else []
    device = max(chosen or devices, key=lambda each: each.load_percent or 0)
    spans = [(short_name(device), "")]
    if len(devices) > 1:
        spans.append((f" #{device.index} of {len(devices)}", "muted"))
    for value, unit in ((device.load_percent, "%"), (device.temperature_celsius, "°C")):
        if value is not None:
            spans.append((f" {value:.0f}{unit}", ""))
    return [*spans, (" !", "warning")] if device.warnings else spans
