"""Listing a vendor's devices."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from ktui.hosts.host import Host
from ktui.hosts.tools import require_tool
from ktui.model.device import Device
from ktui.model.errors import JobTimeoutError, UnavailableError
from ktui.model.tools import ToolSpec
from ktui.vendors.vendor import Feature
from ktui.worker.core.calls import Call
from ktui.worker.jobs.devices import owners

MIB = 2**20
OUTPUT_LIMIT = 16 * MIB
"""The most that a device tool may print."""
ANSWER_SECONDS = 20.0

_NUMBER = re.compile(r"[\s(]*(-?\d{1,20}(?:\.\d{1,20})?)(?![\dx.])")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_PCI = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")


class Devices(Feature, ABC):
    module = "devices"
    description = "list devices"

    signs: ClassVar[tuple[str, ...]] = ()
    """Absolute globs and program names. The header asks no host that has none of them."""
    tools: ClassVar[tuple[ToolSpec, ...]] = ()
    """What `read` runs."""
    unit_name: ClassVar[str] = "compute unit"
    wave_name: ClassVar[str] = "wave"
    shared_name: ClassVar[str] = "shared memory"

    order_variables: ClassVar[tuple[str, ...]] = ()
    """The environment variables that change how the runtime numbers devices."""

    @abstractmethod
    def read(self, host: Host) -> list[Device]:
        """Returns a fresh reading of each device.

        Raises `UnavailableError` if the host has no tool to ask.
        """

    def describe(self, host: Host, devices: Sequence[Device]) -> list[Device]:
        """Adds the fixed properties that are too slow for `read`."""
        return list(devices)

    def in_runtime_order(
        self, host: Host, devices: list[Device], variables: Mapping[str, str]
    ) -> list[Device]:
        """Returns them as a program there would number them, if no variable hid any."""
        return devices

    def visible(
        self, devices: Sequence[Device], variables: Mapping[str, str]
    ) -> tuple[str, list[tuple[Device, str]]]:
        """The variable that chooses a device, and each visible device with the value that chooses it."""
        names = self.vendor.visibility_variables
        variable = next((name for name in names if name in variables), names[0])
        if variable in variables:
            return variable, listed_in(variables[variable], devices)
        return variable, [(device, self.token(device, number)) for number, device in enumerate(devices)]

    def token(self, device: Device, number: int) -> str:
        """Returns how the visibility variable best names the device that the runtime gives this number."""
        return str(number)

    def sampler(self, device: Device, interval_seconds: float) -> Call[None] | None:
        """Returns a job that emits a `Sample` at each interval, if the device's sensors are cheap to read."""
        return None


def listed_in(value: str, devices: Sequence[Device]) -> list[tuple[Device, str]]:
    """Returns the devices that a visibility variable names.

    A runtime stops at the first entry that names none.
    """
    listed = []
    for token in map(str.strip, value.split(",")):
        named = (
            device
            for number, device in enumerate(devices)
            if token == str(number)
            or (token and any(i.startswith(token) for i in (device.uuid or "", *device.partitions)))
        )
        if (device := next(named, None)) is None:
            break
        listed.append((device, token))
    return listed


def ask(host: Host, spec: ToolSpec, *args: str, partial: bool = False) -> str:
    """Returns what a device tool prints. With `partial`, output counts even if the tool then fails.

    Polls stay out of the command log.
    """
    argv = [require_tool(host, spec), *args]
    try:
        done = host.run(argv, timeout=ANSWER_SECONDS, quiet=True)
    except JobTimeoutError as error:
        raise UnavailableError(f"{spec.name} did not answer within {ANSWER_SECONDS:g} s.") from error
    if done.status and not (partial and done.stdout.strip()):
        said = " ".join(_COLOURS.sub("", done.text + " " + done.error_text).split())[:300]
        raise UnavailableError(f"{spec.name} failed: {said or f'exit status {done.status}'}")
    if len(done.stdout) > OUTPUT_LIMIT:
        raise UnavailableError(f"{spec.name} printed more than {OUTPUT_LIMIT // MIB} MiB.")
    return _COLOURS.sub("", done.text).lstrip("\ufeff")


def unreadable(tool: str, text: str) -> UnavailableError:
    start = " ".join(text[:2000].split())[:120]
    return UnavailableError(f"ktui cannot read what {tool} printed: {start or 'nothing'}")


def with_owners(host: Host, devices: list[Device]) -> list[Device]:
    """Names each process's user. One without a name is outside this container, where its pid is another's."""
    pids = sorted({process.pid for device in devices for process in device.processes if process.name})
    if not pids:
        return devices
    users = dict(zip(pids, host.call(owners(pids)), strict=True))
    return [
        replace(device, processes=tuple(replace(each, user=users.get(each.pid)) for each in device.processes))
        for device in devices
    ]


def number(value: object) -> float | None:
    """Returns the figure that starts a cell such as `45 C` or `(300Mhz)`. `N/A` and its like give `None`."""
    match = _NUMBER.match(str(value))
    return float(match[1]) if match else None


def whole(value: object, unit: int = 1) -> int | None:
    figure = number(value)
    return None if figure is None else round(figure * unit)


def pci_address(value: object) -> str | None:
    """Returns it as Linux spells it: `0000:1e:00.0`."""
    match = _PCI.search(str(value).lower())
    return f"{int(match[1], 16):04x}:{match[2]}" if match else None
