"""The wire protocol, the config file and the output of device tools."""

import contextlib
import io

from fuzz.target import Target
from ktui.config import checking, toml
from ktui.model.errors import KtuiError
from ktui.storage.decoding import decode_text
from ktui.vendors.amd.devices import amd_smi, rocm_smi, rocminfo
from ktui.vendors.ascend.devices import npu_smi
from ktui.vendors.nvidia.devices import smi
from ktui.worker.core import wire
from tests.tools.standins import H100_ROW

CONFIG = b"""version = 1
theme = "light"
[run]
time_limit_seconds = 2.5
launch_limit = 10
[debug]
startup_commands = ["set pagination off", '''two
lines''']
[tools]
ld.lld = "/opt/ld.lld"
[keys]
quit = "Q"
[hosts."box.1"]
device = 1
env = { OMP_NUM_THREADS = 4 }
launcher = "docker exec -i 'my box'"
"""

DEVICE_OUTPUT = [
    H100_ROW.encode(),
    b"<nvidia_smi_log><driver_version>580.1</driver_version><gpu id='0:6.0'>"
    b"<product_name>H100</product_name>"
    b"<fb_memory_usage><total>81559 MiB</total><used>1 MiB</used></fb_memory_usage></gpu></nvidia_smi_log>",
    b'[{"gpu": 0, "asic": {"market_name": "MI300X", "target_graphics_version": "gfx942"},'
    b' "usage": {"gfx_activity": {"value": 7, "unit": "%"}},'
    b' "mem_usage": {"total_vram": {"value": 196592, "unit": "MB"}}}]',
    b'{"card0": {"Card Series": "MI210", "GPU use (%)": "3", "VRAM Total Memory (B)": "68702699520",'
    b' "GFX Version": "gfx9010"}, "system": {"PID12": "python, 1, 1024, 0, 0"}}',
    b"Agent 1\n  Name: gfx942\n  Marketing Name: MI300X\n  Device Type: GPU\n  Compute Unit: 304\n"
    b"  BDFID: 1280\n  Wavefront Size: 64(0x40)\n    L2: 4096(0x1000) KB\n",
    b"| npu-smi 23.0.0   Version: 23.0.0 |\n| NPU Name | Health | Power(W) Temp(C) Hugepages-Usage(page) |\n"
    b"| Chip | Bus-Id | AICore(%) Memory-Usage(MB) HBM-Usage(MB) |\n+===+\n"
    b"| 0 910B3 | OK | 93.5 40 0 / 0 |\n| 0 | 0000:C1:00.0 | 2 0 / 0 3162 / 65536 |\n+===+\n",
]


def frames() -> list[bytes]:
    return [wire.encode({"id": 1, "data": [b"ab" * 600, b"c"]}, compress) for compress in (False, True)]


def _config(data: bytes) -> None:
    checking.build(toml.parse(decode_text(data), "config.toml")[0])


def _devices(data: bytes) -> None:
    for parse in (
        smi.parse_table,
        smi.parse_report,
        amd_smi.parse,
        rocm_smi.parse,
        rocminfo.parse,
        npu_smi.parse,
    ):
        with contextlib.suppress(KtuiError):
            parse(data.decode(errors="replace"))


TARGETS = {
    "wire": Target(lambda data: wire.read(io.BytesIO(data)), frames, wire.WireError),
    "config": Target(_config, lambda: [CONFIG], checking.Mistake),
    "devices": Target(_devices, lambda: DEVICE_OUTPUT),
}
