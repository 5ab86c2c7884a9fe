"""NVIDIA's devices, by nvidia-smi and the driver's library."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ktui.hosts.host import Host
from ktui.model.device import Device
from ktui.model.errors import SubjectError, UnavailableError
from ktui.vendors.features.devices import ANSWER_SECONDS, Devices, ask, with_owners
from ktui.vendors.nvidia.devices import smi
from ktui.vendors.nvidia.onhost import properties
from ktui.vendors.nvidia.tools import NVIDIA_SMI

_CSV = "--format=csv,noheader,nounits"
_ORDER = "CUDA_DEVICE_ORDER"


class NvidiaDevices(Devices):
    signs = ("/dev/nvidiactl", NVIDIA_SMI.name)
    tools = (NVIDIA_SMI,)
    order_variables = (_ORDER,)
    unit_name = "SM"
    wave_name = "warp"

    def read(self, host: Host) -> list[Device]:
        try:
            table = ask(host, NVIDIA_SMI, f"--query-gpu={','.join(smi.DEVICE_FIELDS)}", _CSV)
            devices = smi.parse_table(table)
        except UnavailableError as error:
            if "No devices were found" in error.cause:
                return []
            if "not a valid field" not in error.cause and "cannot read" not in error.cause:
                raise
            # An old driver lacks some of the fields. The full report is slower, but every driver has it.
            return with_owners(host, smi.parse_report(ask(host, NVIDIA_SMI, "-q", "-x")))
        with contextlib.suppress(UnavailableError):
            table = ask(host, NVIDIA_SMI, f"--query-compute-apps={','.join(smi.PROCESS_FIELDS)}", _CSV)
            devices = smi.add_processes(devices, table)
        return with_owners(host, devices)

    def describe(self, host: Host, devices: Sequence[Device]) -> list[Device]:
        try:
            by_uuid = host.call(properties.read(), timeout=ANSWER_SECONDS)
        except (UnavailableError, SubjectError):
            return list(devices)
        return [_with_properties(device, by_uuid.get(device.uuid or "")) for device in devices]

    def in_runtime_order(
        self, host: Host, devices: list[Device], variables: Mapping[str, str]
    ) -> list[Device]:
        """nvidia-smi counts by bus, and CUDA puts the fastest first. Among equals they agree."""
        if "MIG-" in variables.get("CUDA_VISIBLE_DEVICES", ""):
            partitions = smi.parse_partitions(ask(host, NVIDIA_SMI, "-L"))
            devices = [replace(device, partitions=partitions.get(device.index, ())) for device in devices]
        if variables.get(_ORDER) == "PCI_BUS_ID" or len({device.name for device in devices}) == 1:
            return devices
        try:
            order = list(host.call(properties.read(), timeout=ANSWER_SECONDS))
        except (UnavailableError, SubjectError):
            return devices
        return sorted(
            devices, key=lambda device: order.index(device.uuid) if device.uuid in order else len(order)
        )

    def token(self, device: Device, number: int) -> str:
        return device.uuid if device.uuid and device.uuid.startswith("GPU-") else str(number)


def _with_properties(device: Device, found: properties.Properties | None) -> Device:
    if found is None:
        return device
    return replace(
        device,
        compute_units=found.compute_units,
        wave_size=found.wave_size,
        shared_bytes=found.shared_bytes,
        cache_bytes={"L2": found.l2_bytes} if found.l2_bytes else {},
    )


FEATURE = NvidiaDevices
