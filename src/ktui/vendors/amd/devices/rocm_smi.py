"""Reads rocm-smi's JSON, whose keys change their case and wording between releases."""

import re
from collections.abc import Mapping
from dataclasses import replace

from ktui.model.device import Device, DeviceProcess
from ktui.vendors.amd.devices.spelling import gfx_name, known, load_json, unique_id
from ktui.vendors.features.devices import MIB, number, pci_address, unreadable, whole

ARGUMENTS = (
    *("--showid", "--showproductname", "--showuniqueid", "--showbus", "--showdriverversion", "--showpids"),
    *("--showuse", "--showmeminfo", "vram", "--showtemp", "--showpower", "--showmaxpower", "--showclocks"),
    "--json",
)


def parse(text: str, placement: str = "") -> list[Device]:
    """`placement` is the output of `--showpidgpus`. Without it, only a lone card is given its processes."""
    report = load_json("rocm-smi", text)
    if not isinstance(report, dict):
        raise unreadable("rocm-smi", text)
    sections = {name: _lower(section) for name, section in report.items() if isinstance(section, dict)}
    system = sections.get("system", {})
    cards = [
        _device(int(match[1]), section, known(system.get("driver version")))
        for name, section in sections.items()
        if (match := re.fullmatch(r"card(\d{1,4})", name))
    ]
    if not cards:
        raise unreadable("rocm-smi", text)
    places = {
        int(pid): indexes.split()
        for pid, indexes in re.findall(r"PID (\d{1,9}) is using \d+ DRM device\(s\):([\d\s]*)", placement)
    }
    processes = _processes(system)
    return [
        replace(
            card,
            processes=tuple(
                p for p in processes if len(cards) == 1 or str(card.index) in places.get(p.pid, ())
            ),
        )
        for card in sorted(cards, key=lambda card: card.index)
    ]


def _lower(section: Mapping[str, object]) -> dict[str, object]:
    return {key.lower().strip(" :"): value for key, value in section.items()}


def _device(index: int, card: Mapping[str, object], driver: str | None) -> Device:
    def figure(*keys: str) -> float | None:
        return next((value for key in keys if (value := number(card.get(key))) is not None), None)

    def size(key: str) -> int | None:
        return whole(card[f"{key} (b)"]) if f"{key} (b)" in card else whole(card.get(f"{key} (mib)"), MIB)

    model = card.get("device id") or card.get("gpu id") or ""
    return Device(
        "amd",
        index,
        known(card.get("card series")) or known(card.get("device name")) or f"AMD GPU {model}".strip(),
        arch=gfx_name(card.get("gfx version")),
        uuid=unique_id(card.get("unique id")),
        pci_address=pci_address(card.get("pci bus")),
        load_percent=figure("gpu use (%)", "dcu use (%)", "hcu use (%)"),
        memory_used_bytes=size("vram total used memory"),
        memory_total_bytes=size("vram total memory"),
        temperature_celsius=figure("temperature (sensor edge) (c)", "temperature (sensor junction) (c)"),
        power_watts=figure("average graphics package power (w)", "current socket graphics package power (w)"),
        power_limit_watts=figure("max graphics package power (w)"),
        clock_mhz=figure("sclk clock speed"),
        memory_clock_mhz=figure("mclk clock speed"),
        driver=driver,
        source="rocm-smi",
    )


def _processes(system: Mapping[str, object]) -> list[DeviceProcess]:
    """Each is `name, devices, VRAM, SDMA, CUs`. Its VRAM is a sum over its devices."""
    processes = []
    for key, value in system.items():
        cells = [cell.strip() for cell in str(value).rsplit(",", 4)]
        if (pid := re.fullmatch(r"pid(\d{1,9})", key)) and len(cells) == 5 and cells[1] != "0":
            memory = whole(cells[2]) if cells[1] == "1" else None
            processes.append(DeviceProcess(int(pid[1]), known(cells[0]) or "", memory_bytes=memory))
    return processes
