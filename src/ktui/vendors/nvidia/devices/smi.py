"""Reads what nvidia-smi prints."""

import re
from dataclasses import replace
from xml.etree import ElementTree

from ktui.model.device import Device, DeviceProcess
from ktui.vendors.features.devices import MIB, number, pci_address, unreadable, whole
from ktui.vendors.nvidia import VENDOR
from ktui.vendors.nvidia.onhost.nvml import SLOWDOWNS

# The names come last, because they may hold commas.
DEVICE_FIELDS = (
    "index",
    "uuid",
    "pci.bus_id",
    "compute_cap",
    "driver_version",
    "utilization.gpu",
    "memory.used",
    "memory.total",
    "temperature.gpu",
    "power.draw",
    "power.limit",
    "clocks.sm",
    "clocks.max.sm",
    "clocks.mem",
    "clocks_throttle_reasons.active",
    "mig.mode.current",
    "name",
)
PROCESS_FIELDS = ("gpu_uuid", "pid", "used_memory", "process_name")

# The full report names only the generation, so products tell its members apart.
_CAPABILITIES = (
    ("Hopper", "", "9.0"),
    ("Ada", "", "8.9"),
    ("Ampere", r"\bA(100|800|30)\b", "8.0"),
    ("Ampere", "", "8.6"),
    ("Blackwell", "B300", "10.3"),
    ("Blackwell", "B[12]00", "10.0"),
    ("Blackwell", "RTX", "12.0"),
    ("Turing", "", "7.5"),
    ("Volta", "", "7.0"),
)
_REPORT_PATHS = {
    "uuid": ("uuid",),
    "pci.bus_id": ("pci/pci_bus_id",),
    "utilization.gpu": ("utilization/gpu_util",),
    "memory.used": ("fb_memory_usage/used",),
    "memory.total": ("fb_memory_usage/total",),
    "temperature.gpu": ("temperature/gpu_temp",),
    "power.draw": (
        "gpu_power_readings/average_power_draw",
        "gpu_power_readings/instant_power_draw",
        "gpu_power_readings/power_draw",
        "power_readings/power_draw",
    ),
    "power.limit": ("gpu_power_readings/current_power_limit", "power_readings/power_limit"),
    "clocks.sm": ("clocks/sm_clock",),
    "clocks.max.sm": ("max_clocks/sm_clock",),
    "clocks.mem": ("clocks/mem_clock",),
    "mig.mode.current": ("mig_mode/current_mig",),
    "name": ("product_name",),
}


def parse_table(text: str) -> list[Device]:
    """The answer to a query for `DEVICE_FIELDS`."""
    devices = [_device(row) for row in _rows(text, DEVICE_FIELDS) if whole(row["index"]) is not None]
    if not devices:
        raise unreadable("nvidia-smi", text)
    return devices


def add_processes(devices: list[Device], text: str) -> list[Device]:
    """`text` is the answer to a query for `PROCESS_FIELDS`."""
    rows = _rows(text, PROCESS_FIELDS)
    return [
        replace(device, processes=_processes([row for row in rows if row["gpu_uuid"] == device.uuid]))
        for device in devices
    ]


def parse_partitions(listing: str) -> dict[int, tuple[str, ...]]:
    """The MIG ids below each GPU's line in the output of `nvidia-smi -L`."""
    indices_and_texts = re.split(r"^GPU (\d{1,6}):", listing, flags=re.MULTILINE)[1:]
    pairs = zip(indices_and_texts[::2], indices_and_texts[1::2], strict=True)
    return {int(index): tuple(re.findall(r"MIG-[\w/-]+", text)) for index, text in pairs}


def parse_report(text: str) -> list[Device]:
    """The output of `nvidia-smi -q -x`."""
    # Starting at the root leaves out any warning, and any entity that a DOCTYPE might define.
    try:
        root = ElementTree.fromstring(text[text.index("<nvidia_smi_log") :])
    except (ElementTree.ParseError, ValueError) as error:
        raise unreadable("nvidia-smi", text) from error
    driver = root.findtext("driver_version", "").strip()
    return [_reported(gpu, index, driver) for index, gpu in enumerate(root.findall("gpu"))]


def _reported(gpu: ElementTree.Element, index: int, driver: str) -> Device:
    row = {"index": str(index), "driver_version": driver}
    for name, paths in _REPORT_PATHS.items():
        values = (gpu.findtext(path, "").strip() for path in paths)
        row[name] = next((value for value in values if value not in ("", "N/A")), "")
    generation = gpu.findtext("product_architecture", "")
    matching = (
        cap for word, name, cap in _CAPABILITIES if word in generation and re.search(name, row["name"])
    )
    row["compute_cap"] = next(matching, "")
    active = {node.tag.partition("_reason_")[2] for node in gpu.findall("*/*") if node.text == "Active"}
    row["clocks_throttle_reasons.active"] = hex(sum(bit for bit, tag, _ in SLOWDOWNS if tag in active))
    processes = [
        {name: node.findtext(name, "").strip() for name in PROCESS_FIELDS}
        for node in gpu.findall("processes/process_info")
    ]
    return replace(_device(row), processes=_processes(processes))


def _rows(text: str, fields: tuple[str, ...]) -> list[dict[str, str]]:
    rows = ([cell.strip() for cell in line.split(",", len(fields) - 1)] for line in text.splitlines())
    return [dict(zip(fields, cells, strict=True)) for cells in rows if len(cells) == len(fields)]


def _device(row: dict[str, str]) -> Device:
    reasons = re.fullmatch(r"0x[\da-fA-F]{1,16}", row["clocks_throttle_reasons.active"])
    warnings = [words for bit, _, words in SLOWDOWNS if reasons and int(reasons[0], 16) & bit]
    if row["mig.mode.current"] == "Enabled":
        warnings.append("split into MIG instances")
    capability = re.fullmatch(r"(\d{1,2})\.(\d)", row["compute_cap"])
    return Device(
        "nvidia",
        whole(row["index"]) or 0,
        row["name"] or "NVIDIA GPU",
        arch=_target(int(capability[1]), int(capability[2])) if capability else None,
        target_id=f"sm_{capability[1]}{capability[2]}" if capability else None,
        uuid=row["uuid"] if row["uuid"].startswith("GPU-") else None,
        pci_address=pci_address(row["pci.bus_id"]),
        driver=row["driver_version"] or None,
        load_percent=number(row["utilization.gpu"]),
        memory_used_bytes=whole(row["memory.used"], MIB),
        memory_total_bytes=whole(row["memory.total"], MIB),
        temperature_celsius=number(row["temperature.gpu"]),
        power_watts=number(row["power.draw"]),
        power_limit_watts=number(row["power.limit"]),
        clock_mhz=number(row["clocks.sm"]),
        max_clock_mhz=number(row["clocks.max.sm"]),
        memory_clock_mhz=number(row["clocks.mem"]),
        warnings=tuple(warnings),
        source="nvidia-smi",
    )


def _target(major: int, minor: int) -> str:
    """The best of ktui's targets that runs there: code also runs on later chips of its generation."""
    known = {target.name for target in VENDOR.targets}
    fitting = (f"sm_{major}{minor}a", *(f"sm_{major}{earlier}" for earlier in range(minor, -1, -1)))
    return next((name for name in fitting if name in known), f"sm_{major}{minor}")


def _processes(rows: list[dict[str, str]]) -> tuple[DeviceProcess, ...]:
    return tuple(
        DeviceProcess(
            pid,
            "" if row["process_name"].startswith("[") else row["process_name"],
            memory_bytes=whole(row["used_memory"], MIB),
        )
        for row in rows
        if (pid := whole(row["pid"])) is not None
    )
