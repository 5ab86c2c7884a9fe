"""What `rocprofv3 --output-format json` writes. Its metadata, with the command line, is passed over."""

import codecs
import functools
import re
from collections import defaultdict
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ktui.analysis.timeline.activity import ANNOTATION, HOST_CALL, Activity
from ktui.model.errors import InputError
from ktui.model.task import Task
from ktui.model.timeline import COPY_PIPE
from ktui.storage.files import read_bytes
from ktui.vendors.amd.reports.counters import Collection
from ktui.vendors.amd.reports.device import Device, describe
from ktui.vendors.amd.reports.kernel_trace import Recording
from ktui.vendors.amd.reports.launch import Dispatch

SIZE_LIMIT = 2 * 2**30
_NEXT_RECORD = re.compile(rb'\}\s*,\s*\{\s*"size"')
_SEARCHED_BYTES = 2**20
_CLOSING = b"}]}}]}"
"""Ends a record, its list, the buffers, the process, the list of processes and the document."""

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**40)]


class _Record(msgspec.Struct, frozen=True, gc=False):
    """The base of those that a file holds by the million."""


class _Handle(_Record, frozen=True):
    handle: int = 0


class _Size(_Record, frozen=True):
    x: _Count
    y: _Count
    z: _Count


class _Correlation(_Record, frozen=True):
    internal: _Count = 0


class _DispatchInfo(_Record, frozen=True):
    agent_id: _Handle
    queue_id: _Handle
    kernel_id: int
    workgroup_size: _Size
    grid_size: _Size
    dispatch_id: int = 0
    private_segment_size: _Count | None = None
    group_segment_size: _Count | None = None


class _Timed(_Record, frozen=True, kw_only=True):
    start_timestamp: int | None = None
    end_timestamp: int | None = None
    correlation_id: _Correlation = _Correlation()


class _Dispatched(_Timed, frozen=True):
    dispatch_info: _DispatchInfo


class _Span(_Timed, frozen=True):
    kind: _Count = 0
    operation: _Count = 0
    thread_id: int = 0
    src_agent_id: _Handle = _Handle()
    dst_agent_id: _Handle = _Handle()


class _Reading(_Record, frozen=True):
    counter_id: _Handle = _Handle()
    value: Annotated[float, msgspec.Meta(ge=0, le=1e30)] | None = None


class _Counted(msgspec.Struct):
    dispatch_data: _Dispatched
    records: list[_Reading] = []


class _Counter(msgspec.Struct):
    id: _Handle
    name: str


class _Symbol(msgspec.Struct):
    kernel_id: int = 0
    kernel_name: str = ""
    formatted_kernel_name: str = ""
    arch_vgpr_count: _Count | None = None
    accum_vgpr_count: _Count | None = None
    sgpr_count: _Count | None = None


class _Kind(msgspec.Struct):
    operations: list[str] = []


class _Message(msgspec.Struct):
    key: int
    value: str


class _Strings(msgspec.Struct):
    buffer_records: list[_Kind] = []
    marker_api: list[_Message] = []
    att_filenames: list[str] = []


class _Buffers(msgspec.Struct):
    kernel_dispatch: list[_Dispatched] = []
    hip_api: list[_Span] = []
    hsa_api: list[_Span] = []
    marker_api: list[_Span] = []
    memory_copy: list[_Span] = []


class _Callbacks(msgspec.Struct):
    counter_collection: list[_Counted] = []


class _Process(msgspec.Struct, dict=True):
    agents: list[dict[str, Any]] = []
    counters: list[_Counter] = []
    kernel_symbols: list[_Symbol] = []
    strings: _Strings = msgspec.field(default_factory=_Strings)
    buffer_records: _Buffers = msgspec.field(default_factory=_Buffers)
    callback_records: _Callbacks = msgspec.field(default_factory=_Callbacks)

    @functools.cached_property
    def _symbols(self) -> dict[int, _Symbol]:
        return {symbol.kernel_id: symbol for symbol in self.kernel_symbols}

    @functools.cached_property
    def _agents(self) -> dict[object, tuple[str, Device]]:
        handles = (msgspec.convert(agent.get("id", {}), _Handle) for agent in self.agents)
        return {
            handle: (str(agent.get("logical_node_id", agent.get("node_id"))), describe(agent))
            for handle, agent in zip(handles, self.agents, strict=True)
        }

    def agent(self, handle: _Handle) -> tuple[str, Device]:
        """Returns the number that the other formats give it, and the device."""
        return self._agents.get(handle) or (str(handle.handle), Device())

    def dispatch(self, info: _DispatchInfo) -> Dispatch:
        symbol = self._symbols.get(info.kernel_id) or _Symbol(kernel_name=f"kernel {info.kernel_id}")
        agent, device = self.agent(info.agent_id)
        return Dispatch(
            symbol.formatted_kernel_name or symbol.kernel_name,
            device,
            agent,
            msgspec.structs.astuple(info.grid_size),
            msgspec.structs.astuple(info.workgroup_size),
            *(info.group_segment_size, info.private_segment_size),
            *(symbol.arch_vgpr_count, symbol.accum_vgpr_count, symbol.sgpr_count),
        )

    def operation(self, span: _Span) -> str:
        try:
            return self.strings.buffer_records[span.kind].operations[span.operation]
        except IndexError:
            return f"operation {span.operation}"


class _Document(msgspec.Struct):
    processes: list[_Process] = msgspec.field(name="rocprofiler-sdk-tool")


class Results:
    def __init__(self, path: Path, task: Task) -> None:
        self._name, self._task = path.name, task
        self._processes, self._loss = _decode(path.name, read_bytes(path, SIZE_LIMIT))

    @property
    def has_counters(self) -> bool:
        return any(process.callback_records.counter_collection for process in self._processes)

    def counters(self, detailed: Container[int]) -> Collection:
        collection = Collection(detailed, self._task)
        for number, process in enumerate(self._processes):
            names = {counter.id: counter.name for counter in process.counters}
            for each in process.callback_records.counter_collection:
                data, sums = each.dispatch_data, defaultdict[str, float](float)
                for record in each.records:
                    if record.counter_id in names and record.value is not None:
                        sums[names[record.counter_id]] += record.value
                key, dispatch = (number, data.dispatch_info.dispatch_id), process.dispatch(data.dispatch_info)
                collection.add(key, dispatch, data.start_timestamp, data.end_timestamp).counters.update(sums)
        collection.losses.append(self._loss)
        return collection

    def activity(self, kernels_only: bool) -> Activity:
        recording = Recording(self._task)
        define, stream = functools.cache(recording.define), functools.cache(recording.stream)
        for number, process in enumerate(self._processes):
            for each in process.buffer_records.kernel_dispatch:
                info = each.dispatch_info
                track = stream(process.agent(info.agent_id)[0], info.queue_id.handle, number)
                _add(recording, number, track, define(process.dispatch(info)), each)
            if not kernels_only:
                _add_spans(recording, number, process)
        if not recording.activity.works and any(each.strings.att_filenames for each in self._processes):
            raise InputError(
                f"{self._name} is from a thread-trace run (--att), and holds no dispatches itself.",
                "Open the run's ui_output_* folders or .att files with ktui trace.",
            )
        recording.activity.losses.append(self._loss)
        return recording.finish()


def _decode(name: str, data: bytes) -> tuple[Sequence[_Process], str]:
    """The events come last, so a cut among them leaves the names and the records before it."""
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return _processes(data), ""
    except (ValueError, RecursionError) as error:
        if "truncated" not in str(error):
            raise InputError(f"{name} is not rocprofv3's JSON, or is damaged: {error}.") from error
    try:
        *_, last = _NEXT_RECORD.finditer(data, max(0, len(data) - _SEARCHED_BYTES))
        return _processes(data[: last.start()] + _CLOSING), f"{name} is truncated."
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is truncated before its dispatches.", "Copy it again.") from error


def _processes(data: bytes) -> list[_Process]:
    processes = msgspec.json.decode(data, type=_Document).processes
    for process in processes:
        process.agent(_Handle())  # Agents are read on first use, which has to fail here if it does.
    return processes


def _add_spans(recording: Recording, number: int, process: _Process) -> None:
    buffers, track = process.buffer_records, recording.activity.track
    for span in buffers.memory_copy:
        name = process.operation(span)
        agent, _ = process.agent(span.src_agent_id if name.endswith("TO_HOST") else span.dst_agent_id)
        _add(recording, number, track(f"GPU agent {agent}", "copies"), recording.named(name, COPY_PIPE), span)
    messages = {message.key: message.value for message in process.strings.marker_api}
    calls = [(span, process.operation(span), HOST_CALL) for span in (*buffers.hip_api, *buffers.hsa_api)]
    calls += [
        (span, messages.get(span.correlation_id.internal) or process.operation(span), ANNOTATION)
        for span in buffers.marker_api
    ]
    for span, name, pipe in calls:
        _add(recording, number, track("Host", f"thread {span.thread_id}"), recording.named(name, pipe), span)


def _add(recording: Recording, process: int, track: int, work: int, event: _Timed) -> None:
    cause = event.correlation_id.internal and process << 41 | event.correlation_id.internal
    recording.activity.add(track, work, event.start_timestamp, event.end_timestamp, cause)
