"""Small, valid inputs for the targets to start from."""

import gzip
import io
import json
import struct
import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import zstandard

from ktui.analysis.timeline import chrome_export, chrome_file, chrome_reader
from ktui.analysis.timeline.dialects import Dialect
from ktui.model.location import Location
from ktui.model.share import Part, Share
from ktui.model.task import Task
from ktui.vendors.amd.binary.bundles import PLAIN
from ktui.workbench.reports import saved
from ktui.workbench.share import archive
from ktui.worker import wire
from tests.timeline.synthetic import write_trace
from tests.tools.standins import H100_ROW

ROOT = Path(__file__).parents[1]
SEPARATOR = b"\n\f"
"""Between the files of an input that has several."""
ATT_FILES = ("filenames.json", "code.json", "occupancy.json", "realtime.json", "se0_sm0_sl0_wv0.json")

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
EXPRESSIONS = [
    b"(1 << 4) + max(a, 0x10, 'c') * -3 % 7",
    b"alignto(a, 8) >= 0b11 && !~010u",
    b"1+" * 255 + b"1",
]
MACROS = b""".amdgcn_target "amdgcn-amd-amdhsa--gfx942"
#define STRIDE(n) (n * 4)
#if defined(STRIDE) && 1
.set base, 8
#endif
.macro load to, offset=0, rest:vararg
  ds_read_b64 v[\\to:\\to+1], v1 offset:\\offset
.endm
k:
  v_lshlrev_b32 v1, 3, v0
  s_mov_b32 s4, 3
1:
.irp n, 2, 4
  load \\n, STRIDE(base)
.endr
.rept 2
.if base > 4
  s_waitcnt lgkmcnt(0)
.endif
.endr
  s_sub_u32 s4, s4, 1
  s_cmp_lg_u32 s4, 0
  s_cbranch_scc1 1b
  .long 0xbf810000
  s_endpgm
"""
MSPROF = [
    b"Op Name,Task ID,Task Type,Task Duration(us),Block Dim,aic_time(us),aic_mac_ratio,aic_mte2_ratio\n"
    b"MatMul,1,AI_CORE,120.5,24,110.25,0.82,0.4\nAdd,2,AI_VECTOR_CORE,8.25,48,N/A,0,0.9\n",
    b"block_id,sub_block_id,aic_time(us),aic_cube_ratio,aic_main_mem_read_bw(GB/s)\n"
    b"0,cube0,10.5,0.5,80.25\n1,cube0,12.5,0.6,70.5\n",
]
PRINTS = [
    b"msg='tile' BlockIdx=(0, 0, 0), ThreadIdx=(0, 0, 0): buffer=s, index=0, dtype=float value=0.5\n"
    b"msg='tile' BlockIdx=(0, 0, 0), ThreadIdx=(0, 0, 0): buffer=s, index=1, dtype=float value=1.5\n"
    b"msg='n' BlockIdx=(1, 0, 0), ThreadIdx=(3, 1, 0): dtype=int value=7\n"
    b"Device assert failed: too large\n  at k.py:12 in main\n",
    b"[AIV Block 0] x:\nDumpTensor: desc=1, addr=0, data_type=DT_FLOAT, position=UB\n[[1, 2],\n[3, -]]\n",
]
IR = (
    b"for i in range(4):\n    a[i] = b[i] + 1\nc = 2"
    + SEPARATOR
    + b"for j in range(4):\n    a[j] = b[j] + 2\nc = 2"
)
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


def files(*patterns: str) -> list[bytes]:
    return [path.read_bytes() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def frames() -> list[bytes]:
    return [wire.encode({"id": 1, "data": [b"ab" * 600, b"c"]}, compress) for compress in (False, True)]


def binaries() -> list[bytes]:
    (code,) = files("samples/saxpy.co")
    name = b"hipv4-amdgcn-amd-amdhsa--gfx942"
    bundle = (PLAIN + struct.pack("<4Q", 1, 128, len(code), len(name)) + name).ljust(128, b"\0") + code
    packed = zstandard.compress(bundle)
    return [code, bundle, b"CCOB" + struct.pack("<HHQQQ", 3, 1, 32 + len(packed), len(bundle), 0) + packed]


def chrome_traces() -> list[bytes]:
    events = [
        {"ph": "M", "name": "process_name", "args": {"name": "GPU 0"}},
        {"ph": "X", "name": "gemm", "cat": "kernel", "ts": 1.5, "dur": 9, "args": {"stream": 7}},
        *({"ph": phase, "name": "launch", "tid": 2, "id": 1, "ts": at} for at, phase in enumerate("BsEf")),
        {"ph": "C", "name": "memory", "ts": 2, "args": {"bytes": 64}},
    ]
    text = json.dumps({"traceEvents": events}).encode()
    timeline = chrome_reader.read_chrome("t", chrome_file.parse("t", text), Dialect(), Task())
    return [text, gzip.compress(text, mtime=0), b"".join(chrome_export.chrome_chunks(timeline, Task()))]


def att_folders() -> list[bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_trace(Path(scratch), waves=1, iterations=2)
        return [SEPARATOR.join((folder / name).read_bytes() for name in ATT_FILES)]


def ncu_tables() -> list[bytes]:
    raw = (
        b'"ID","Kernel Name","Block Size","Grid Size","gpu__time_duration.sum",'
        b'"launch__registers_per_thread","sm__throughput.avg.pct_of_peak_sustained_elapsed",'
        b'"dram__bytes_read.sum"\n'
        b'"","","","","us","register/thread","%","Mbyte"\n'
        b'"0","k(int)","(128, 1, 1)","(8, 1, 1)","9.5","32","41.5","2"\n'
    )
    return [raw, *(b"".join(table.splitlines(True)[:24]) for table in files("tests/profile/data/*.csv"))]


def ncu_reports() -> list[bytes]:
    report = b"NVR\0" + struct.pack("<I2sI4s", 2, b"\x08\x01", 4, b"\x10\x01\x28\x03") + b"abc"
    return [report, zstandard.compress(report)]


def profile_bodies() -> list[bytes]:
    report = saved.decode(*files("samples/profile/before.ktui-profile"), Location("x"))
    launch = report.launches[0]
    assert launch.details
    details = replace(
        launch.details, metrics={}, rules=(), sources={}, instructions=launch.details.instructions[:3]
    )
    small = saved.encode(replace(report, launches=(replace(launch, details=details),)))
    return [zlib.decompress(small.partition(b"\n")[2])]


def shares() -> list[bytes]:
    """An archive, and its manifest, which the target wraps so that the checksum holds."""
    whole = archive.encode(
        Share((Part("binary", "k.co", "saxpy", {"k.co": b"code"}),), {"ktui": "1"}, "2026-01-01")
    )
    with zipfile.ZipFile(io.BytesIO(whole)) as opened:
        return [whole, opened.read(opened.namelist()[0])]
