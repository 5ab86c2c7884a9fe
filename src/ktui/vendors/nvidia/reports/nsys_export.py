"""Reads Nsight Systems' SQLite exports, and makes one of a `.nsys-rep`.

An export can hold the user's environment variables, so only the tables named here are read, and of the
strings only those that name an event.
"""

import contextlib
import functools
import hashlib
import math
import re
from collections.abc import Callable
from pathlib import Path

from ktui.analysis.timeline.activity import ANNOTATION, HOST_CALL, Activity, Work
from ktui.formats.sqlite import Database, whole_number
from ktui.hosts.host import Host
from ktui.hosts.tools import require_tool
from ktui.model.errors import InputError, UnavailableError
from ktui.model.kernel_names import bare_name
from ktui.model.report import Details, Launch
from ktui.model.task import Task
from ktui.model.timeline import COPY_PIPE, FILL_PIPE, KERNEL_PIPE
from ktui.vendors.features.reports import ReportFile
from ktui.vendors.nvidia.reports.headers import NSYS_KERNELS
from ktui.vendors.nvidia.reports.launch import MOST_REGISTERS, WARP
from ktui.vendors.nvidia.reports.nsys_trace import METHOD
from ktui.vendors.nvidia.tools import NSYS

_EXPORT_SECONDS = 3600
_PLACE = ("start", "end", "correlationId", "globalPid", "deviceId", "streamId")
_SHAPE = (
    *("demangledName", "shortName", "mangledName", "registersPerThread", "localMemoryPerThread"),
    *("staticSharedMemory", "dynamicSharedMemory", "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ"),
)
_COPIES = {1: "HtoD", 2: "DtoH", 8: "DtoD", 9: "HtoH", 10: "PtoP", 11: "HtoD", 12: "DtoH", 13: "DtoD"}
_API_VERSION = re.compile(r"_v\d{4,}$")
# PyTorch numbers each of its ranges, which would make every one a name of its own.
_RANGE_NUMBERS = re.compile(r", (?:seq|op_id) = .*", re.DOTALL)


def read(file: ReportFile, task: Task, kernels_only: bool) -> Activity:
    path = file.host.fetch(file.probe.path, task) if file.probe.is_sqlite else _export(file, task)
    return read_database(path, task, kernels_only)


def read_database(path: Path, task: Task, kernels_only: bool = False) -> Activity:
    with contextlib.closing(Database(path, task)) as database:
        reader = _Reader(database, Activity("nvidia", METHOD, task))
        reader.read_kernels()
        if not kernels_only:
            reader.read_other_device_work()
            reader.read_host()
        if "CUPTI_ACTIVITY_KIND_GRAPH_TRACE" in database.tables:
            reader.activity.notes.append(
                "The kernels inside CUDA graphs are missing: record with --cuda-graph-trace=node."
            )
        if kernels_only and not reader.activity.works:
            cause = database.loss or "Record with `nsys profile --trace=cuda`, around a launch."
            raise InputError(f"{path.name} is an export of Nsight Systems with no CUDA kernels.", cause)
        reader.activity.losses.append(database.loss)
        return reader.activity


class _Reader:
    def __init__(self, database: Database, activity: Activity) -> None:
        self._database, self.activity = database, activity
        self._string = functools.cache(self._look_up)
        self._stream = functools.cache(self._new_stream)
        self._thread = functools.cache(self._new_thread)
        self._named = functools.cache(lambda name, pipe: activity.define(Work(name, pipe)))
        self._gpus = {row[0]: row[1:] for row in database.rows("TARGET_INFO_GPU", ("id", "name", "smCount"))}
        visible = database.rows("TARGET_INFO_CUDA_DEVICE", ("pid", "cudaId", "gpuId"))
        self._gpu_of = {(pid, device): gpu for pid, device, gpu in visible}

    def read_kernels(self) -> None:
        kernel = functools.cache(self._new_kernel)
        self._read_device_rows(NSYS_KERNELS, ("globalPid", "deviceId", *_SHAPE), kernel)

    def read_other_device_work(self) -> None:
        def copy(kind: object) -> int:
            return self._named(f"Memcpy {_COPIES.get(whole_number(kind) or 0, '')}".strip(), COPY_PIPE)

        self._read_device_rows("CUPTI_ACTIVITY_KIND_MEMCPY", ("copyKind",), copy)
        self._read_device_rows("CUPTI_ACTIVITY_KIND_MEMSET", (), lambda: self._named("Memset", FILL_PIPE))
        self._read_device_rows(
            "CUPTI_ACTIVITY_KIND_GRAPH_TRACE",
            ("graphId",),
            lambda graph: self._named(f"CUDA graph {graph}", KERNEL_PIPE),
        )

    def read_host(self) -> None:
        add, rows = self.activity.add, self._database.rows
        call = functools.cache(lambda key: self._named(_API_VERSION.sub("", self._string(key)), HOST_CALL))
        columns = ("start", "end", "correlationId", "globalTid", "nameId")
        for start, end, correlation, thread, name in rows("CUPTI_ACTIVITY_KIND_RUNTIME", columns):
            add(self._thread(thread), call(name), start, end, _cause(thread, correlation))
        for start, end, thread, text, key in rows(
            "NVTX_EVENTS", ("start", "end", "globalTid", "text", "textId")
        ):
            if end is not None:
                name = _RANGE_NUMBERS.sub("", str(text or self._string(key)))
                add(self._thread(thread), self._named(name, ANNOTATION), start, end)

    def _read_device_rows(self, table: str, columns: tuple[str, ...], work: Callable[..., int]) -> None:
        add, stream = self.activity.add, self._stream
        for start, end, correlation, process, device, number, *rest in self._database.rows(
            table, (*_PLACE, *columns)
        ):
            add(stream(process, device, number), work(*rest), start, end, _cause(process, correlation))

    def _look_up(self, key: object) -> str:
        found = list(self._database.rows("StringIds", ("value",), "id = ?", key))
        return str(found[0][0]) if found else "(unnamed)"

    def _gpu(self, process: object, device: object) -> object:
        """Each process numbers the devices that it can see from 0."""
        return self._gpu_of.get((_pid(process), device), device)

    def _new_stream(self, process: object, device: object, stream: object) -> int:
        return self.activity.track(f"GPU {self._gpu(process, device)}", f"stream {stream} of {_pid(process)}")

    def _new_thread(self, thread: object) -> int:
        return self.activity.track(
            f"Process {_pid(thread)}", f"thread {(whole_number(thread) or 0) & 0xFFFFFF}"
        )

    def _new_kernel(self, process: object, device: object, *shape: object) -> int:
        demangled, short, mangled, *sizes = shape
        registers, local, static, dynamic, *extents = map(whole_number, sizes)
        signature = self._string(short if demangled is None else demangled)
        known = [extent for extent in extents if extent] if all(extents) else []
        grid, block = tuple(known[:3]), tuple(known[3:])
        name, multiprocessors = self._gpus.get(self._gpu(process, device), ("", None))
        figures = {
            "blocks": math.prod(grid) if grid else None,
            "threads_per_block": math.prod(block) if block else None,
            "registers_per_thread": registers,
            "register_limit": registers and MOST_REGISTERS,
            "shared_bytes_per_block": None if static is None or dynamic is None else static + dynamic,
            # A size of 0 is not taken for proof that nothing spills.
            "local_bytes_per_thread": local or None,
            "multiprocessors": whole_number(multiprocessors),
        }
        launch = Launch(
            0,
            bare_name(signature),
            signature,
            "" if mangled is None else self._string(mangled),
            str(name or ""),
            grid=grid,
            block=block,
            warp_size=WARP,
            figures={key: float(value) for key, value in figures.items() if isinstance(value, int)},
            details=Details(),
            gpu=str(self._gpu(process, device)),
        )
        return self.activity.define(Work(signature, KERNEL_PIPE, launch))


def _pid(global_id: object) -> int:
    """A global id packs the machine, the process and the thread, the last two in 24 bits each."""
    return global_id >> 24 & 0xFFFFFF if isinstance(global_id, int) else 0


def _cause(global_id: object, correlation: object) -> int:
    return _pid(global_id) << 32 | correlation & 0xFFFFFFFF if isinstance(correlation, int) else 0


def _export(file: ReportFile, task: Task) -> Path:
    """The format is not public, so nsys converts it, on the file's host or on this machine."""
    name = file.location.name
    if not file.probe.head or file.probe.head.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is {'a Git LFS pointer, not the report' if file.probe.head else 'empty'}.")
    looked_in: list[str] = []
    for host in (file.host, *(helper for helper in file.helpers if helper.is_local)):
        try:
            nsys = require_tool(host, NSYS, task)
        except UnavailableError as error:
            looked_in += [f"{host.name}: {place}" for place in error.looked_in]
        else:
            source = file.probe.path if host is file.host else str(file.host.fetch(file.probe.path, task))
            return _convert(host, nsys, source, task)
    raise UnavailableError(
        f"Reading {name} needs Nsight Systems, whose nsys was not found.",
        f"Install it, or run `nsys export --type sqlite {name}` elsewhere and open what that writes.",
        tuple(looked_in),
    )


def _convert(host: Host, nsys: str, source: str, task: Task) -> Path:
    identity = hashlib.sha256(repr([source, host.stamps([source])]).encode()).hexdigest()[:16]
    stem = f"{host.scratch(task)}/{identity}"
    export, finished = f"{stem}.sqlite", f"{stem}.exported"
    if host.stamps([finished]) == [None]:
        task.report("Exporting with nsys")
        argv = [nsys, "export", "--type=sqlite", "--force-overwrite=true", f"--output={export}", source]
        done = host.run(argv, timeout=_EXPORT_SECONDS, task=task)
        if done.status or host.stamps([export]) == [None]:
            raise InputError(
                f"nsys could not export {source}: {(done.error_text or done.text).strip()[-600:]}",
                "The file may be cut off, or from a newer Nsight Systems than this one.",
            )
        host.write(finished, b"", None)
    return host.fetch(export, task)
