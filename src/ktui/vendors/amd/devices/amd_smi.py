"""Reads amd-smi's JSON. `N/A` may stand for a value, a `{value, unit}` pair or a whole section."""

import re
from collections.abc import Iterator

from ktui.model.device import Device, DeviceProcess
from ktui.vendors.amd.devices.spelling import gfx_name, known, load_json, unique_id
from ktui.vendors.features.devices import MIB, number, pci_address, unreadable, whole

_UNITS = {"B": 1, "KB": 1024, "MB": MIB, "GB": 1024 * MIB}


def parse(*reports: str) -> list[Device]:
    """Joins the output of any of `metric`, `static` and `process`."""
    by_index: dict[int, list[object]] = {}
    for text in reports:
        report = load_json("amd-smi", text)
        entries = report.get("gpu_data", [report]) if isinstance(report, dict) else report
        if not isinstance(entries, list):
            raise unreadable("amd-smi", text)
        for entry in entries:
            if (index := whole(_at(entry, "gpu"))) is None:
                raise unreadable("amd-smi", text)
            by_index.setdefault(index, []).append(entry)
    return [_device(index, entries) for index, entries in sorted(by_index.items())]


def _at(node: object, path: str) -> object:
    for key in path.split("."):
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _figure(node: object) -> float | None:
    return number(node.get("value") if isinstance(node, dict) else node)


def _size(node: object, default_unit: str) -> int | None:
    unit = re.search(r"[KMG]?B$", str(_at(node, "unit") or node).replace("i", ""))
    return whole(_figure(node), _UNITS[unit[0] if unit else default_unit])


def _device(index: int, entries: list[object]) -> Device:
    def nodes(*paths: str) -> Iterator[object]:
        return (node for path in paths for entry in entries if (node := _at(entry, path)) is not None)

    def text(*paths: str) -> str | None:
        return next(filter(None, map(known, nodes(*paths))), None)

    def figure(*paths: str) -> float | None:
        return next((value for value in map(_figure, nodes(*paths)) if value is not None), None)

    def size(*paths: str) -> int | None:
        return next((value for node in nodes(*paths) if (value := _size(node, "MB")) is not None), None)

    listed = [entry for node in nodes("process_list") if isinstance(node, list) for entry in node]
    return Device(
        "amd",
        index,
        text("asic.market_name", "board.product_name") or "AMD GPU",
        arch=gfx_name(text("asic.target_graphics_version")),
        uuid=unique_id(next(nodes("asic.asic_serial"), None)),
        pci_address=pci_address(text("bus.bdf", "bdf")),
        compute_units=whole(figure("asic.num_compute_units")),
        load_percent=figure("usage.gfx_activity", "usage.gfx_usage"),
        memory_used_bytes=size("mem_usage.used_vram"),
        memory_total_bytes=size("mem_usage.total_vram", "vram.size"),
        temperature_celsius=figure("temperature.edge", "temperature.hotspot"),
        power_watts=figure("power.socket_power", "power.current_power", "power.average_socket_power"),
        power_limit_watts=figure("limit.socket_power", "limit.ppt0.socket_power_limit", "power.power_limit"),
        clock_mhz=figure("clock.gfx_0.clk", "clock.gfx.cur_clk", "clock.apu_average_gfxclk_frequency"),
        max_clock_mhz=figure("clock.gfx_0.max_clk", "clock.gfx.max_clk"),
        memory_clock_mhz=figure("clock.mem_0.clk", "clock.mem.cur_clk"),
        driver=text("driver.version", "driver.driver_version"),
        warnings=("clocks held down",) if text("power.throttle_status") == "THROTTLED" else (),
        processes=tuple(filter(None, (_process(_at(entry, "process_info")) for entry in listed))),
        source="amd-smi",
    )


def _process(info: object) -> DeviceProcess | None:
    """An idle card lists a sentence in place of a process."""
    if (pid := whole(_at(info, "pid"))) is None:
        return None
    memory = _size(_at(info, "memory_usage.vram_mem"), "B")
    return DeviceProcess(pid, known(_at(info, "name")) or "", memory_bytes=memory)
