"""Ascend's devices, by npu-smi."""

import contextlib
import glob
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ktui.hosts.host import Host
from ktui.hosts.tools import require_tool
from ktui.model.device import Device
from ktui.model.errors import InputError, UnavailableError
from ktui.vendors.ascend.devices import npu_smi
from ktui.vendors.ascend.tools import CANN, NPU_SMI
from ktui.vendors.features.devices import Devices, ask, with_owners


class AscendDevices(Devices):
    signs = ("/dev/davinci_manager", NPU_SMI.name)
    tools = (NPU_SMI,)
    unit_name = "AI Core"
    shared_name = "UB"

    def read(self, host: Host) -> list[Device]:
        table, mapping = ask(host, NPU_SMI, "info"), ""
        with contextlib.suppress(UnavailableError):
            mapping = ask(host, NPU_SMI, "info", "-m")
        return with_owners(host, npu_smi.parse(table, mapping))

    def describe(self, host: Host, devices: Sequence[Device]) -> list[Device]:
        by_model = {model: _properties(host, model) for model in {each.target_id for each in devices}}
        return [replace(device, **by_model[device.target_id]) for device in devices]


def _properties(host: Host, model: str | None) -> dict[str, Any]:
    """Fields of `Device`, from CANN's description of that model."""
    # npu-smi gives this one name to several models, none of them the one that CANN knows by it.
    if model in (None, "Ascend910"):
        return {}
    file = f"*/data/platform_config/{glob.escape(str(model))}.ini"
    try:
        path = require_tool(host, replace(CANN, name=f"{model}.ini", files=(file,)))
        text = host.read(path).data.decode(errors="replace")
    except (UnavailableError, InputError):
        return {}
    values = {key: int(digits) for key, digits in re.findall(r"(?m)^(\w+)=(\d{1,18})\r?$", text)}
    levels = {"L0A": "l0_a_size", "L0B": "l0_b_size", "L0C": "l0_c_size", "L1": "l1_size", "L2": "l2_size"}
    return {
        "compute_units": values.get("ai_core_cnt"),
        "shared_bytes": values.get("ub_size"),
        "cache_bytes": {level: values[key] for level, key in levels.items() if values.get(key)},
    }


FEATURE = AscendDevices
