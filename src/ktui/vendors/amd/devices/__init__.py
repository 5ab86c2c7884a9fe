"""AMD's devices: rocminfo describes them, and rocm-smi, or failing that amd-smi, reads their sensors."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import ClassVar
from weakref import WeakKeyDictionary

from ktui.hosts.host import Host
from ktui.model.device import Device
from ktui.model.errors import UnavailableError
from ktui.vendors.amd.devices import amd_smi, rocm_smi, rocminfo
from ktui.vendors.amd.onhost import sensors
from ktui.vendors.amd.tools import AMD_SMI, ROCM_SMI, ROCMINFO
from ktui.vendors.features.devices import Devices, ask, listed_in, with_owners
from ktui.worker.core.calls import Call

_ROCR = "ROCR_VISIBLE_DEVICES"
_agents: WeakKeyDictionary[Host, list[Device]] = WeakKeyDictionary()
"""What rocminfo said, which never changes."""


class AmdDevices(Devices):
    signs = ("/dev/kfd", ROCM_SMI.name, AMD_SMI.name, ROCMINFO.name)
    tools = (ROCMINFO, ROCM_SMI, AMD_SMI)
    unit_name = "CU"
    shared_name = "LDS"
    sysfs: ClassVar[str] = "/sys/bus/pci/devices"

    def read(self, host: Host) -> list[Device]:
        problems: list[UnavailableError] = []

        def attempt(reader: Callable[[Host], list[Device]]) -> list[Device]:
            try:
                return reader(host)
            except UnavailableError as error:
                problems.append(error)
                return []

        if not _agents.get(host):
            _agents[host] = attempt(lambda host: rocminfo.parse(ask(host, ROCMINFO)))
        devices = pair(_agents[host], attempt(_by_rocm_smi) or attempt(_by_amd_smi))
        if not devices and problems:
            # A tool that is there and fails says more than one that is missing.
            failed = [problem for problem in problems if not problem.looked_in]
            cause = f"None of rocminfo, rocm-smi and amd-smi was found on {host.name}."
            raise failed[0] if failed else UnavailableError(cause, "Install ROCm.", problems[0].looked_in)
        return with_owners(host, devices)

    def visible(
        self, devices: Sequence[Device], variables: Mapping[str, str]
    ) -> tuple[str, list[tuple[Device, str]]]:
        """HIP counts among the devices that ROCr leaves. rocminfo lists only those, and other tools all."""
        if _ROCR in variables and not all(ROCMINFO.name in device.source for device in devices):
            devices = [device for device, _ in listed_in(variables[_ROCR], devices)]
        return super().visible(devices, {name: value for name, value in variables.items() if name != _ROCR})

    def sampler(self, device: Device, interval_seconds: float) -> Call[None] | None:
        if device.pci_address is None:
            return None
        return sensors.sample(f"{self.sysfs}/{device.pci_address}", interval_seconds)


def _by_rocm_smi(host: Host) -> list[Device]:
    # It fails whenever one sensor is missing, after printing the rest.
    report = ask(host, ROCM_SMI, *rocm_smi.ARGUMENTS, partial=True)
    cards = rocm_smi.parse(report)
    if len(cards) > 1 and '"PID' in report:
        with contextlib.suppress(UnavailableError):
            return rocm_smi.parse(report, ask(host, ROCM_SMI, "--showpidgpus", partial=True))
    return cards


def _by_amd_smi(host: Host) -> list[Device]:
    reports = [ask(host, AMD_SMI, "metric", "--json")]
    for command in ("static", "process"):
        with contextlib.suppress(UnavailableError):
            report = ask(host, AMD_SMI, command, "--json")
            amd_smi.parse(report)
            reports.append(report)
    return amd_smi.parse(*reports)


def pair(agents: list[Device], cards: list[Device]) -> list[Device]:
    """Joins each of rocminfo's agents to its card. HIP numbers devices as rocminfo does, not as the cards."""
    if not (agents and cards):
        return agents or cards
    # rocminfo leaves out the PCI domain.
    keys: tuple[Callable[[Device], str | None], ...] = (
        lambda device: device.uuid,
        lambda device: device.pci_address and device.pci_address.partition(":")[2],
    )
    for key in keys:
        by_key = {key(card): card for card in cards}
        if len(by_key) == len(cards) and all(key(agent) and key(agent) in by_key for agent in agents):
            return [_join(agent, by_key[key(agent)]) for agent in agents]
    return list(map(_join, agents, cards)) if len(agents) == len(cards) else cards


def _join(agent: Device, card: Device) -> Device:
    unknown = [field.name for field in fields(Device) if getattr(agent, field.name) in (None, ())]
    return replace(
        replace(agent, **{name: getattr(card, name) for name in unknown}),
        name=card.name if agent.name == agent.arch else agent.name,
        pci_address=card.pci_address or agent.pci_address,
        memory_total_bytes=card.memory_total_bytes or agent.memory_total_bytes,
        source=f"{agent.source}, {card.source}",
    )


FEATURE = AmdDevices
