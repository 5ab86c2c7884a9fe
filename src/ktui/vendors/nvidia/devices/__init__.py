"""NVIDIA's devices, by nvidia-smi and the driver's library."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from ktui.hosts.host import Host
from ktui.model.device import Device
from ktui.model.errors import SubjectError, UnavailableError
from ktui.vendors.features.devices import ANSWER_SECONDS, Devices, ask, with_owners
from ktui.vendors.nvidia.devices import smi
from ktui.vendors.nvidia.tools import NVIDIA_SMI

_CSV = "--format=csv,noheader,nounits"


class NvidiaDevices(Devices):
    signs = ("/dev/nvidiactl", NVIDIA_SMI.name)
    tools = (NVIDIA_SMI,)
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
            by_uuid = host.call("ktui.vendors.nvidia.onhost.properties:read", {}, timeout=ANSWER_SECONDS)
        except (UnavailableError, SubjectError):
            return list(devices)
        return [replace(device, **by_uuid.get(device.uuid, {})) for device in devices]


FEATURE = NvidiaDevices
