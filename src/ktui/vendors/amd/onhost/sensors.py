"""Samples a card's clocks and power from sysfs, which costs microseconds where rocm-smi takes a second."""

import glob
import os
import time

from ktui.model.device import Sample
from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext, JobError

# A field of `Sample`: the hwmon files that may hold it, and their units in one of ours.
_SENSORS = {
    "clock_mhz": (("freq1_input",), 1e6),
    "memory_clock_mhz": (("freq2_input",), 1e6),
    "power_watts": (("power1_input", "power1_average"), 1e6),
    "temperature_celsius": (("temp1_input", "temp2_input"), 1e3),
}


@job
def sample(context: JobContext, folder: str, interval_seconds: float) -> None:
    """Runs until it is cancelled. `folder` is the card's, among the PCI devices."""
    monitors = os.path.join(glob.escape(folder), "hwmon", "hwmon*")
    sensors = {}
    for field, (names, scale) in _SENSORS.items():
        files = (file for name in names for file in glob.glob(os.path.join(monitors, name)))
        if readable := next((file for file in files if _read(file, scale) is not None), None):
            sensors[field] = readable, scale
    if not sensors:
        raise JobError("unavailable", f"{folder} has no sensors that can be read.")
    started = time.monotonic()
    while True:
        now = time.monotonic() - started
        context.emit(Sample(now, **{name: _read(*sensor) for name, sensor in sensors.items()}))
        time.sleep(interval_seconds - (time.monotonic() - started) % interval_seconds)


def _read(file: str, scale: float) -> float | None:
    try:
        with open(file) as sensor:
            return int(sensor.read(32)) / scale
    except (OSError, ValueError):
        return None
