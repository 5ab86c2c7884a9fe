"""Reads npu-smi's table. A chip takes two rows, a cell holds several values, and the headings name them."""

import itertools
import re

from ktui.model.device import Device, DeviceProcess
from ktui.vendors.features.devices import MIB, number, pci_address, unreadable, whole

Chip = tuple[str, str]
"""The card's number, and the chip's on that card."""


def parse(text: str, mapping: str = "") -> list[Device]:
    """The output of `npu-smi info`. `mapping` is that of `npu-smi info -m`."""
    lines = (line.strip() for line in text.splitlines())
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("|")]
    headings = next((pair for pair in itertools.pairwise(rows) if "Bus-Id" in pair[1]), None)
    if headings is None:
        raise unreadable("npu-smi", text)
    version = re.search(r"Version:\s*([\w.]+)", text)
    logical, processes = parse_mapping(mapping), _processes(rows)
    devices: list[Device] = []
    for upper, lower in itertools.pairwise(rows):
        if not (len(upper) == len(lower) == 3 and upper[0][:1].isdigit() and lower[0][:1].isdigit()):
            continue
        # Chips that are part of the processor have no bus address.
        if not (pci_address(lower[1]) or lower[1] == "NA"):
            continue
        values = {**_named(headings[0], upper), **_named(headings[1], lower)}
        chip = (values.get("NPU", ""), values.get("Chip", ""))
        stated = whole(values.get("Device", values.get("Phy-ID")))
        index, model = logical.get(chip, (len(devices) if stated is None else stated, ""))
        devices.append(
            _device(index, model, values, processes.get(chip, []), version[1] if version else None)
        )
    return devices


def parse_mapping(text: str) -> dict[Chip, tuple[int, str]]:
    """Each chip's logical number, by which programs choose it, and its model. A controller has no number."""
    rows = re.findall(r"(?m)^[ \t]*(\d+)[ \t]+(\d+)[ \t]+(\d{1,4})[ \t]+(?:\d+[ \t]+)?(\S.*)$", text)
    return {(card, chip): (int(index), model.strip()) for card, chip, index, model in rows}


def _named(headings: list[str], cells: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for heading, cell in zip(headings, cells, strict=False):
        names = [name.partition("(")[0] for name in heading.split()]
        joined = "/".join(part.strip() for part in cell.split("/"))
        values.update(zip(names, joined.split(maxsplit=len(names) - 1), strict=False))
    return values


def _device(
    index: int, model: str, values: dict[str, str], processes: list[DeviceProcess], driver: str | None
) -> Device:
    stated = values.get("Name", "")
    model = (stated if re.search(r"\d", stated) else model or stated).removeprefix("Ascend").strip()
    # Where a chip has HBM, that is where tensors live.
    usages = (values.get(name, "").partition("/") for name in ("HBM-Usage", "Memory-Usage"))
    used, total = next(((used, total) for used, _, total in usages if whole(total)), (None, None))
    health = values.get("Health", "OK")
    return Device(
        "ascend",
        index,
        f"Ascend {model}".strip(),
        arch="ascend",
        target_id=f"Ascend{model}",
        pci_address=pci_address(values.get("Bus-Id")),
        load_percent=number(values.get("AICore")),
        memory_used_bytes=whole(used, MIB),
        memory_total_bytes=whole(total, MIB),
        temperature_celsius=number(values.get("Temp")),
        power_watts=number(values.get("Power")),
        processes=tuple(processes),
        warnings=() if health == "OK" else (f"health: {health}",),
        driver=driver,
        source="npu-smi",
    )


def _processes(rows: list[list[str]]) -> dict[Chip, list[DeviceProcess]]:
    by_chip: dict[Chip, list[DeviceProcess]] = {}
    for row in rows:
        if len(row) >= 4 and len(place := row[0].split()) == 2 and (pid := whole(row[1])) is not None:
            process = DeviceProcess(pid, row[2], memory_bytes=whole(row[3], MIB))
            by_chip.setdefault((place[0], place[1]), []).append(process)
    return by_chip
