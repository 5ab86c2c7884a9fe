"""Profiler reports."""

import bz2
import contextlib
import gzip
import io
import itertools
import lzma
import struct
import zlib
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import zstandard

from fuzz.target import NOWHERE, Target, files
from ktui.formats import compression
from ktui.model.errors import KtuiError
from ktui.model.location import Location
from ktui.model.report import CaptureOptions, Report
from ktui.model.task import Task
from ktui.model.tools import Completed
from ktui.storage.decoding import decode_text
from ktui.vendors.ascend import msprof_tables
from ktui.vendors.features.profiler import Stage
from ktui.vendors.nvidia import profiler
from ktui.vendors.nvidia.onhost import ncu_framing
from ktui.vendors.nvidia.reports import csv_export, nsys_trace
from ktui.workbench import reports
from ktui.workbench.files.kinds.report import SAVED_MAGIC
from ktui.workbench.reports import saved
from tests.reports.support import NSYS_TABLE

MSPROF = [
    b"Op Name,Task ID,Task Type,Task Duration(us),Block Dim,aic_time(us),aic_mac_ratio,aic_mte2_ratio\n"
    b"MatMul,1,AI_CORE,120.5,24,110.25,0.82,0.4\nAdd,2,AI_VECTOR_CORE,8.25,48,N/A,0,0.9\n",
    b"block_id,sub_block_id,aic_time(us),aic_cube_ratio,aic_main_mem_read_bw(GB/s)\n"
    b"0,cube0,10.5,0.5,80.25\n1,cube0,12.5,0.6,70.5\n",
]
NCU_OUTPUT = [
    b'==PROF== Connected to process 7 (./app)\n==PROF== Profiling "gather" - 12: 0%....100% - 9 passes\n'
    b"==ERROR== LaunchFailed\n==ERROR== The application returned an error code (9).\n",
    b"==WARNING== No kernels were profiled.\nAvailable Kernels:\n1. gather\n2. scale\n",
    b"==ERROR== ERR_NVGPUCTRPERM\n",
    b"==ERROR== Cuda driver is not compatible with Nsight Compute.\n",
    b"==ERROR== './app' does not exist or is not an executable.\n",
]


def ncu_tables() -> list[bytes]:
    raw = (
        b'"ID","Kernel Name","Block Size","Grid Size","gpu__time_duration.sum",'
        b'"launch__registers_per_thread","sm__throughput.avg.pct_of_peak_sustained_elapsed",'
        b'"dram__bytes_read.sum"\n'
        b'"","","","","us","register/thread","%","Mbyte"\n'
        b'"0","k(int)","(128, 1, 1)","(8, 1, 1)","9.5","32","41.5","2"\n'
    )
    return [raw, *(b"".join(table.splitlines(True)[:24]) for table in files("tests/reports/data/*.csv"))]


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


def use_report(report: Report) -> None:
    if report.launches:
        analyses = [reports.analyze(launch) for launch in report.launches]
        reports.report_record(report, analyses), reports.kernel_records(report)
        reports.report_markdown(report, analyses), reports.diff_record(reports.diff_reports(report, report))


def _ncu_csv(data: bytes) -> None:
    use_report(Report(NOWHERE, "nvidia", "ncu", csv_export.parse(decode_text(data))[0]))


def _ncu_framing(data: bytes) -> None:
    assert ncu_framing.walk(io.BytesIO(data)).whole_bytes <= len(data)
    ncu_framing.decompress(io.BytesIO(data), io.BytesIO())


def _ncu_output(data: bytes) -> None:
    """Once for a run that leaves a report, and once for one that does not."""
    text = data.decode(errors="replace")

    def run(argv: list[str], on_output=lambda _: None, **_: object) -> Completed:
        for piece in (text[: len(text) // 3], text[len(text) // 3 :]):
            on_output(piece)
        return Completed(tuple(argv), len(data) % 2, b"", b"")

    stage = Stage(
        "Scan", ("./app",), "/f", CaptureOptions(kernels=("g*",)), symbol_suffix="" if len(data) % 3 else "_k"
    )
    found = mock.patch.multiple(
        profiler,
        require_tool=lambda *_: "ncu",
        find_tool=lambda *_: SimpleNamespace(version="1", alternatives=()),
    )
    with found:
        for stamp in ("1", None):
            host = SimpleNamespace(
                name="gpu", run=run, stamps=lambda paths, stamp=stamp: [stamp] * len(paths)
            )
            with contextlib.suppress(KtuiError):
                profiler.NcuProfiler(None).run(host, stage, Task())


def _nsys_csv(data: bytes) -> None:
    use_report(Report(NOWHERE, "nvidia", "nsys", nsys_trace.parse(decode_text(data))[0]))


def _compressed(data: bytes) -> None:
    compression.inner_head(data)
    list(itertools.islice(compression.unpack(io.BytesIO(data)), 4))


def _msprof(data: bytes) -> None:
    launches = msprof_tables.make_launches([msprof_tables.parse_table(decode_text(data))], 0, "op")
    use_report(Report(NOWHERE, "ascend", "msprof", tuple(launches)))


def _profile(body: bytes) -> None:
    use_report(saved.decode(SAVED_MAGIC + b"1\n" + zlib.compress(body, 0), NOWHERE))


TARGETS = {
    "ncu-csv": Target(_ncu_csv, ncu_tables),
    "ncu-framing": Target(_ncu_framing, ncu_reports),
    "ncu-output": Target(_ncu_output, lambda: NCU_OUTPUT),
    "nsys-csv": Target(_nsys_csv, lambda: [NSYS_TABLE.encode()]),
    "compressed": Target(
        _compressed, lambda: [way.compress(MSPROF[0]) * 2 for way in (gzip, lzma, bz2, zstandard)], EOFError
    ),
    "msprof": Target(_msprof, lambda: MSPROF),
    "profile": Target(_profile, profile_bodies),
}
