"""Chooses the device that a script runs on."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field

from ktui.hosts.host import Host
from ktui.model.device import Device
from ktui.model.errors import UnavailableError
from ktui.model.task import Task
from ktui.vendors import all_vendors, find_vendor
from ktui.vendors.features.devices import Devices
from ktui.vendors.registry import features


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
        names = [name for vendor in all_vendors() for name in vendor.visibility_variables]
        variables = host.call("ktui.worker.tilelang.job:variables", {"names": names}, task=task)
        choices[wanted] = choose(_devices(host), variables, wanted)
    return choices[wanted]


def forget(host: Host) -> None:
    _chosen.pop(host, None)


def choose(devices: list[Device], variables: Mapping[str, str], wanted: str | None) -> Placement:
    """`wanted` counts among the devices that the variables leave visible, as it does for torch."""
    if wanted == "cpu":
        return Placement()
    vendor = find_vendor(devices[0].vendor) if devices else None
    names = vendor.visibility_variables if vendor else ()
    variable = next((name for name in names if name in variables), None)
    visible = [device for device in devices if device.vendor == devices[0].vendor]
    tokens = [device.uuid if str(device.uuid).startswith("GPU-") else str(device.index) for device in visible]
    if variable:
        listed = [(_named(visible, token.strip()), token.strip()) for token in variables[variable].split(",")]
        visible, tokens = (
            [device for device, _ in listed if device],
            [token for device, token in listed if device],
        )
    if wanted is not None:
        position = next((i for i, device in enumerate(visible) if wanted in (str(i), device.uuid)), None)
        if position is None:
            found = ", ".join(f"{i} ({device.name})" for i, device in enumerate(visible)) or "none"
            raise UnavailableError(f"There is no device {wanted}.", f"Visible devices: {found}.")
    elif variable and visible:
        return Placement(visible[0])
    elif visible:
        position = min(range(len(visible)), key=lambda i: _busyness(visible[i]))
    else:
        return Placement()
    return Placement(
        visible[position], {variable or names[0]: str(tokens[position])} if len(visible) > 1 else {}
    )


def _named(devices: list[Device], token: str) -> Device | None:
    if token.startswith("MIG-"):
        return devices[0]
    return next(
        (d for d in devices if token and (token == str(d.index) or (d.uuid or "").startswith(token))), None
    )


def _busyness(device: Device) -> tuple[int, float, int]:
    return len(device.processes), device.load_percent or 0, device.memory_used_bytes or 0


def _devices(host: Host) -> list[Device]:
    for reader in features(Devices):
        try:
            if devices := [device for device in reader.read(host) if reader.vendor.visibility_variables]:
                return devices
        except UnavailableError:
            continue
    return []
