"""Ascend's devices, by npu-smi."""

import contextlib

from ktui.hosts.host import Host
from ktui.model.device import Device
from ktui.model.errors import UnavailableError
from ktui.vendors.ascend.devices import npu_smi
from ktui.vendors.ascend.tools import NPU_SMI
from ktui.vendors.features.devices import Devices, ask, with_owners


class AscendDevices(Devices):
    signs = ("/dev/davinci_manager", NPU_SMI.name)
    tools = (NPU_SMI,)
    unit_name = "AI Core"

    def read(self, host: Host) -> list[Device]:
        table, mapping = ask(host, NPU_SMI, "info"), ""
        with contextlib.suppress(UnavailableError):
            mapping = ask(host, NPU_SMI, "info", "-m")
        return with_owners(host, npu_smi.parse(table, mapping))


FEATURE = AscendDevices
