"""What nsys, rocprofv3 and rocprof-compute write, and what ncu prints."""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace

from fuzz.target import NOWHERE, SEPARATOR, Target
from fuzz.targets.reports import use_report
from fuzz.targets.timeline import use_timeline
from ktui.model.location import LOCAL
from ktui.model.probe import Probe
from ktui.model.report import Report
from ktui.model.task import Task
from ktui.storage.decoding import decode_text
from ktui.vendors.amd.reports.folder import Profile
from ktui.vendors.features.reports import ReportFile
from ktui.vendors.nvidia.reports import csv_export, nsys_export
from tests.reports import exports

_COUNTERS = [
    ("GRBM_GUI_ACTIVE", 9e4),
    ("SQ_LDS_IDX_ACTIVE", 40),
    ("SQ_LDS_BANK_CONFLICT", 30),
    ("SQ_INSTS_LDS", 9),
]
_TRACE = "".join(exports.kernel_trace_lines(3))
_OTHER_PROCESS = {"8_kernel_trace": _TRACE}
_CALLS = (
    "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\nHIP,go,7,7,1,5,9\n"
)
_SYSTEM = "gpu_model,gpu_arch,cu_per_gpu,max_sclk,num_xcd,hbm_bw\nMI300X,gfx942,304,2100,8,5324.8\n"
_WIDE = (
    "Dispatch_ID,GPU_ID,Grid_Size,Workgroup_Size,Arch_VGPR,Kernel_Name,GRBM_GUI_ACTIVE,SQ_ACTIVE_INST_VALU,"
    "TCC_HIT_sum,TCC_MISS_sum,TCC_HIT[0],Start_Timestamp,End_Timestamp\n0,2,512,64,8,k.kd,9000,70,3,1,2,10,900\n"
)


def _database(write: Callable[[Path], Path]) -> list[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        return [write(Path(folder, "seed")).read_bytes()]


def _amd(names: Sequence[str], data: bytes) -> None:
    """The data is the files of one folder, in the order of `names`."""
    host = SimpleNamespace(name=LOCAL, fetch=lambda path, _: Path(path))
    with tempfile.TemporaryDirectory() as folder:
        contents = dict(zip(names, data.split(SEPARATOR), strict=False))
        for name, content in contents.items():
            Path(folder, name).write_bytes(content)
        file = ReportFile(Probe(folder, True, entries=list(contents)), host)
        with contextlib.closing(Profile(file, Task())) as profile:
            use_report(profile.report((), {0}))
            if activity := profile.activity(kernels_only=False):
                use_timeline(activity.timeline("t"))


def _tables(**texts: str) -> Target:
    seed = SEPARATOR.join(text.encode() for text in texts.values())
    return Target(functools.partial(_amd, [f"{name}.csv" for name in texts]), lambda: [seed])


def _nsys(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "t").write_bytes(data)
        activity = nsys_export.read_database(Path(folder, "t"), Task())
    use_report(activity.report(NOWHERE))
    use_timeline(activity.timeline("t"))


def _ncu_text(data: bytes) -> None:
    use_report(Report(NOWHERE, "nvidia", "ncu", csv_export.parse(decode_text(data))[0]))


def _ncu_logs() -> list[bytes]:
    tagged = "".join(f"[1,0]<stdout>:{line}" for line in exports.NCU_TEXT.splitlines(keepends=True))
    return [exports.NCU_TEXT.encode(), tagged.encode()]


def _rocpd_files() -> list[bytes]:
    return _database(exports.write_rocpd) + _database(lambda path: exports.write_rocpd(path, 4, _COUNTERS))


TARGETS = {
    "ncu-text": Target(_ncu_text, _ncu_logs),
    "nsys-sqlite": Target(_nsys, lambda: _database(exports.write_nsys)),
    "rocprofv3-trace": _tables(
        kernel_trace=_TRACE, agent_info=exports.AGENTS, hip_api_trace=_CALLS, **_OTHER_PROCESS
    ),
    "rocprofv3-counters": _tables(
        counter_collection=exports.counter_collection(_COUNTERS), agent_info=exports.AGENTS
    ),
    "rocprofv3-samples": _tables(pc_sampling_stochastic=exports.SAMPLES, kernel_trace=_TRACE),
    "rocprofv3-json": Target(
        functools.partial(_amd, ["7_results.json"]),
        lambda: [exports.results_json(counters).encode() for counters in ((), _COUNTERS)],
    ),
    "rocpd": Target(functools.partial(_amd, ["results.db"]), _rocpd_files),
    "rocprof-compute": _tables(pmc_perf=_WIDE, sysinfo=_SYSTEM),
    "rocprof-compute-db": Target(
        functools.partial(_amd, ["results.db"]), lambda: _database(exports.write_analysis)
    ),
}
