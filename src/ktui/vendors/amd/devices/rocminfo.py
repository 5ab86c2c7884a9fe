"""Reads what rocminfo prints. Its indentation is not to be trusted, so only the order of lines counts."""

import re

from ktui.model.device import Device
from ktui.vendors.amd.devices.spelling import gfx_name, known, unique_id
from ktui.vendors.features.devices import unreadable, whole

_KIB = 1024


def parse(text: str) -> list[Device]:
    """The agents that run kernels, in HIP's order."""
    preamble, *sections = re.split(r"(?m)^[ \t]*Agent \d+[ \t\r]*$", text)
    if not sections:
        raise unreadable("rocminfo", text)
    driver = re.search(r"ROCk module version (\S+)", preamble)
    agents = [_pairs(section) for section in sections]
    gpus = [pairs for pairs in agents if dict(pairs).get("Device Type") in ("GPU", "DCU")]
    return [_device(index, pairs, driver[1] if driver else None) for index, pairs in enumerate(gpus)]


def _pairs(section: str) -> list[tuple[str, str]]:
    lines = (line.partition(":") for line in section.splitlines())
    return [(key.strip(), value.strip()) for key, colon, value in lines if colon]


def _device(index: int, pairs: list[tuple[str, str]], driver: str | None) -> Device:
    first = dict(reversed(pairs))
    arch = gfx_name(first.get("Name"))
    isa = next((value for key, value in pairs if key == "Name" and "--gfx" in value), "")
    pools: dict[str, int | None] = {}
    segment = ""
    for key, value in pairs:
        if key == "Segment":
            segment = value.partition(";")[0]
        elif key == "Size":
            pools.setdefault(segment, _count(value, _KIB))
    location = _count(first.get("BDFID"))
    return Device(
        "amd",
        index,
        known(first.get("Marketing Name")) or arch or "AMD GPU",
        arch=arch,
        target_id=isa.partition("--")[2] or arch,
        uuid=unique_id(first.get("Uuid")),
        pci_address=f"0000:{location >> 8:02x}:{location >> 3 & 31:02x}.{location & 7}" if location else None,
        memory_total_bytes=pools.get("GLOBAL"),
        shared_bytes=pools.get("GROUP"),
        compute_units=_count(first.get("Compute Unit")),
        wave_size=_count(first.get("Wavefront Size")),
        max_clock_mhz=_count(first.get("Max Clock Freq. (MHz)")) or None,
        cache_bytes={level: size for level in ("L1", "L2", "L3") if (size := _count(first.get(level), _KIB))},
        driver=driver,
        source="rocminfo",
    )


def _count(value: str | None, unit: int = 1) -> int | None:
    """Of `64(0x40) KB`, the hexadecimal: some outputs have the decimal cut short."""
    exact = re.search(r"\((0x[\da-fA-F]{1,16})\)", value or "")
    return int(exact[1], 16) * unit if exact else whole(value, unit)
