"""Chooses the device that a script runs on."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field

from ktui.hosts.host import Host
from ktui.model.device import Device
from ktui.model.errors import UnavailableError
from ktui.model.task import Task
from ktui.vendors import find_vendor
from ktui.vendors.features.devices import Devices
from ktui.vendors.registry import features
from ktui.worker.jobs import devices as device_jobs


@dataclass(frozen=True)
class Placement:
    device: Device | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    """Shows the script that device alone."""


_chosen: "weakref.WeakKeyDictionary[Host, dict[str | None, Placement]]" = weakref.WeakKeyDictionary()


def place(host: Host, wanted: str | None, task: Task) -> Placement:
    """The choice is kept, so that times stay comparable, until `forget`."""
    choices = _chosen.setdefault(host, {})
    if wanted not in choices:
        readers = features(Devices)
        names = [name for one in readers for name in (*one.vendor.visibility_variables, *one.order_variables)]
        variables = host.call(device_jobs.variables(names), task=task)
        choices[wanted] = choose(_devices(host, variables), variables, wanted)
    return choices[wanted]


def forget(host: Host) -> None:
    _chosen.pop(host, None)


def choose(devices: list[Device], variables: Mapping[str, str], wanted: str | None) -> Placement:
    """`wanted` counts among the devices that the variables leave visible, as it does for torch."""
    if wanted == "cpu":
        return Placement()
    variable, visible, tokens = "", [], []
    if devices:
        reader = find_vendor(devices[0].vendor).feature(Devices)
        variable, listed = reader.visible(
            [one for one in devices if one.vendor == devices[0].vendor], variables
        )
        visible, tokens = [device for device, _ in listed], [token for _, token in listed]
    if wanted is not None:
        position = next((i for i, device in enumerate(visible) if wanted in (str(i), device.uuid)), None)
        if position is None:
            found = ", ".join(f"{i} ({device.name})" for i, device in enumerate(visible)) or "none"
            raise UnavailableError(f"There is no device {wanted}.", f"Visible devices: {found}.")
    elif visible and any(name in variables for name in reader.vendor.visibility_variables):
        return Placement(visible[0])
    elif visible:
        position = min(range(len(visible)), key=lambda i: _busyness(visible[i]))
    else:
        return Placement()
    return Placement(visible[position], {variable: tokens[position]} if len(visible) > 1 else {})


def _busyness(device: Device) -> tuple[int, float, int]:
    return len(device.processes), device.load_percent or 0, device.memory_used_bytes or 0


def _devices(host: Host, variables: Mapping[str, str]) -> list[Device]:
    for reader in features(Devices):
        try:
            if devices := [device for device in reader.read(host) if reader.vendor.visibility_variables]:
                return reader.in_runtime_order(host, devices, variables)
        except UnavailableError:
            continue
    return []
