"""The Devices tab: a row for each, and the properties, history and users of the one at the cursor."""

from collections.abc import Callable, Sequence

from textual.app import ComposeResult
from textual.containers import Vertical

from ktui.model.device import Device
from ktui.model.inventory import HostInventory
from ktui.model.text import Span, format_bytes
from ktui.ui.hosts.device_status import DeviceMonitor
from ktui.ui.panes.tools import graphs
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import SpanLines
from ktui.ui.widgets.table import Column, TableView
from ktui.ui.widgets.wrapping import Line, WrappedLines, hang, paragraph
from ktui.workbench.tools import devices
from ktui.workbench.tools.report import vendor_title

_SCALE_WIDTH = 10
_TALLEST_GRAPH = 5


def _figure(title: str, value: Callable[[Device], float | None], unit: str) -> Column[Device]:
    return Column(title, lambda device: devices.figure_text(value(device), unit), value, right=True)


_COLUMNS: Sequence[Column[Device]] = (
    Column("#", lambda device: str(device.index), lambda device: device.index),
    Column(
        "Device", lambda device: devices.short_name(device) + (" !" if device.warnings else ""), shrink_to=12
    ),
    Column("Arch", lambda device: device.arch or "-"),
    _figure("Load", lambda device: device.load_percent, "%"),
    Column("Memory", devices.memory_text, lambda device: device.memory_used_bytes, right=True),
    _figure("Temp", lambda device: device.temperature_celsius, "°C"),
    _figure("Power", lambda device: device.power_watts, " W"),
    Column("Users", lambda device: devices.users_text(device) or [("none seen", "muted")], shrink_to=9),
)


class DevicesTab(Vertical):
    DEFAULT_CSS = """
    DevicesTab > TableView { max-height: 50%; }
    DevicesTab > #device { border-top: solid $border-blurred; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.table = TableView(_COLUMNS)
        self._detail = LineView(id="device")
        self._shown: tuple[HostInventory, DeviceMonitor] | None = None

    def compose(self) -> ComposeResult:
        yield from (self.table, self._detail)

    def present(self, inventory: HostInventory, monitor: DeviceMonitor) -> None:
        self._shown = inventory, monitor
        live = [devices.with_properties(reading, inventory.devices) for reading in monitor.devices.value]
        polled = {device.vendor for device in live}
        listed = [*live, *(device for device in inventory.devices if device.vendor not in polled)]
        self.table.set_items(listed)
        self.table.styles.height = len(listed) + 1
        self._explain()

    def on_resize(self) -> None:
        self._explain()

    def on_line_view_moved(self, event: LineView.Moved) -> None:
        if event.view is self.table:
            self._explain()

    def _explain(self) -> None:
        if self._shown is None:
            return
        inventory, monitor = self._shown
        if device := self.table.current:
            source = SpanLines(self._describe(device, monitor))
        elif inventory.devices or monitor.devices.value:
            source = SpanLines([[("No row matches the filter.", "muted")]])
        else:
            source = WrappedLines(_why_none(inventory))
        self._detail.show(source, keep_position=True)

    def _describe(self, device: Device, monitor: DeviceMonitor) -> list[list[Span]]:
        width = max(1, self.size.width - 2)
        above: list[list[Span]] = [[(device.name, "strong"), (f"  measured by {device.source}", "muted")]]
        above += _flow(devices.device_properties(device), width)
        if problem := monitor.problems.get(device.vendor):
            above += hang([("✗ ", "error"), (f"These figures are old. {problem}", "error")], width)
        above += [[(f"! {warning}", "warning")] for warning in device.warnings]
        below = _users(device)
        table_rows = min(len(self.table.items) + 1, self.size.height // 2)
        room = self.size.height - table_rows - len(above) - min(len(below), 4) - 2
        height = max(1, min(_TALLEST_GRAPH, room // len(graphs.METRICS)))
        span = max(12, width - graphs.LABEL_WIDTH - _SCALE_WIDTH)
        readings = graphs.columns(monitor.history(device) or [(0.0, device)], span)
        drawn = [row for metric in graphs.METRICS for row in graphs.graph(metric, device, readings, height)]
        return [*above, *drawn, graphs.time_axis(span), *below]


def _flow(facts: Sequence[str], width: int) -> list[list[Span]]:
    """Breaks lines only between facts."""
    lines: list[str] = []
    for fact in facts:
        if lines and len(lines[-1]) + len(fact) + 3 <= width:
            lines[-1] += f" · {fact}"
        else:
            lines.append(fact)
    return [[(line, "")] for line in lines]


def _users(device: Device) -> list[list[Span]]:
    if not device.processes:
        return [[("No process that this host can see is using it.", "muted")]]
    rows: list[list[Span]] = [[(f"{'PID':>8}  {'User':<12}{'Memory':>10}  Program", "heading")]]
    for process in sorted(device.processes, key=lambda each: -(each.memory_bytes or 0)):
        memory = "-" if process.memory_bytes is None else format_bytes(process.memory_bytes)
        rows.append([(f"{process.pid:>8}  {process.user or '-':<12}{memory:>10}  {process.name or '-'}", "")])
    return rows


def _why_none(inventory: HostInventory) -> list[Line]:
    if not inventory.complete:
        return [paragraph("Looking for devices…", role="muted")]
    reasons = (
        [(f"{vendor_title(vendor):<8}", "strong"), (problem, "")]
        for vendor, problem in sorted(inventory.device_problems.items())
    )
    advice = (
        "Kernels can still be lowered, and previewed on the CPU. To use a device, connect to a host with one."
    )
    return [
        paragraph(f"No device can be seen on {inventory.host}.", role="heading"),
        [],
        *reasons,
        [],
        paragraph(advice),
    ]
