"""A device's history as graphs of block characters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ktui.model.device import Device
from ktui.model.text import HEIGHTS, Span, format_bytes
from ktui.ui.hosts.device_status import History
from ktui.workbench.tools.devices import POLL_SECONDS

LABEL_WIDTH = 22
_HELD_COLUMNS = 3
"""How long a reading stands for when the next is late. Longer silences show as gaps."""


@dataclass(frozen=True)
class Metric:
    title: str
    value: Callable[[Device], float | None]
    limit: Callable[[Device], float | None]
    text: Callable[[float], str]
    role: str


METRICS = (
    Metric("Load", lambda d: d.load_percent, lambda _: 100, "{:.0f}%".format, "series-2"),
    Metric("Memory", lambda d: d.memory_used_bytes, lambda d: d.memory_total_bytes, format_bytes, "series-0"),
    Metric("Temperature", lambda d: d.temperature_celsius, lambda _: 100, "{:.0f}°C".format, "series-1"),
    Metric("Power", lambda d: d.power_watts, lambda d: d.power_limit_watts, "{:.0f} W".format, "series-5"),
    Metric("Clock", lambda d: d.clock_mhz, lambda d: d.max_clock_mhz, "{:.0f} MHz".format, "series-4"),
    Metric("Memory clock", lambda d: d.memory_clock_mhz, lambda _: None, "{:.0f} MHz".format, "series-6"),
)


def columns(history: History, width: int) -> list[Device | None]:
    """One reading for each `POLL_SECONDS`, with the latest at the right."""
    slots: list[Device | None] = [None] * width
    for moment, device in history:
        first = width - 1 - round((history[-1][0] - moment) / POLL_SECONDS)
        for column in range(max(0, first), min(width, first + _HELD_COLUMNS)):
            slots[column] = device
    return slots


def graph(metric: Metric, device: Device, readings: Sequence[Device | None], height: int) -> list[list[Span]]:
    """Zero draws as a thin line, and no reading as dots."""
    now = metric.value(device)
    values = [metric.value(reading) if reading else None for reading in readings]
    if now is None and all(value is None for value in values):
        return [[(metric.title.ljust(LABEL_WIDTH), "muted"), (f"not given by {device.source}", "muted")]]
    top = max(metric.limit(device) or 0, now or 0, *(value or 0 for value in values)) or 1
    # A full graph stops short of the one above it.
    full = 7 if height == 1 else height * 8 - 4
    eighths = [None if value is None else max(1, round(value / top * full)) for value in values]
    rows = []
    for row in reversed(range(height)):
        blank = " " if row else "·"
        cells = "".join(
            blank if level is None else HEIGHTS[max(0, min(8, level - row * 8))] for level in eighths
        )
        drawn = cells.lstrip("·")
        rows.append(
            [(" " * LABEL_WIDTH, ""), (cells[: len(cells) - len(drawn)], "rule"), (drawn, metric.role)]
        )
    figure = "-" if now is None else metric.text(now)
    rows[-1][:1] = [(metric.title, ""), (f"{figure} ".rjust(LABEL_WIDTH - len(metric.title)), "strong")]
    rows[0].append((f" {metric.text(top)}", "muted"))
    return rows


def time_axis(width: int) -> list[Span]:
    seconds = round(width * POLL_SECONDS)
    start = f"{seconds // 60}:{seconds % 60:02} ago"
    return [(" " * LABEL_WIDTH + start + "now".rjust(width - len(start)), "muted")]
