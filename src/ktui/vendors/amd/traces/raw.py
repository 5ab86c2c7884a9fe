"""Raw `.att` buffers, decoded by AMD's library: on their host if it has one, or else on this machine."""

import posixpath
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ktui.analysis.timeline.cache import cached
from ktui.hosts.host import Host
from ktui.hosts.tools import require_tool
from ktui.model.errors import InputError, JobCrashedError, UnavailableError
from ktui.model.text import plural
from ktui.model.timeline import Array, Timeline
from ktui.model.wire import Event
from ktui.vendors.amd.onhost import trace_decoder
from ktui.vendors.amd.tools import TRACE_DECODER
from ktui.vendors.amd.traces import builder
from ktui.vendors.amd.traces.builder import Builder, WaveSlot
from ktui.vendors.amd.traces.code_objects import CodeObjects
from ktui.vendors.amd.traces.file_names import RAW_FILE
from ktui.vendors.features.traces import TraceRequest

_SECONDS_PER_FILE = 1800
_ADDRESS = [("address", "<u8"), ("code_object", "<u8")]
_INSTRUCTION = np.dtype([("packed", "<u4"), ("duration", "<i4"), ("time", "<i8"), *_ADDRESS])
_OCCUPANCY = np.dtype(
    [*_ADDRESS, ("time", "<i8"), ("spare", "u1"), ("cu", "u1"), ("place", "<u2"), ("flags", "<u4")]
)
_STATUSES = {2: "it ran out of resources", 3: "an argument was refused", 4: "the data is not a thread trace"}
_IMPOSSIBLE = "The decoder gave a wave with impossible times."
_INFO = {
    1: "Trace data was lost while recording. Capture again with a larger buffer or fewer SIMDs.",
    3: "The trace ends before some of its waves do. Capture again with a larger buffer.",
}


class _Instructions(NamedTuple):
    time: Array
    category: Array
    stall: Array
    duration: Array
    place: Array


def read_raw(request: TraceRequest) -> Timeline:
    host, library = _find_decoder(request)
    code = CodeObjects(request)
    folder = request.part.folder
    if host is not request.host:
        folder = str(request.fetch(folder, request.part.files))
    paths = [posixpath.join(folder, name) for name in request.part.files]
    identity = (
        host.call(trace_decoder.identify(library, paths), task=request.task),
        request.host.stamps(code.paths),
    )
    decoding = _Decoding(
        replace(request, host=host, part=replace(request.part, folder=folder)), library, code
    )
    return cached([request.host.name, paths, identity], decoding.run)


def _find_decoder(request: TraceRequest) -> tuple[Host, str]:
    if request.options.decoder:
        return request.host, posixpath.join(request.options.decoder, TRACE_DECODER.files[0])
    errors = []
    for host in filter(None, dict.fromkeys((request.host, request.local_host))):
        try:
            return host, require_tool(host, TRACE_DECODER, request.task)
        except UnavailableError as error:
            errors.append(error)
    first, *others = request.part.files
    name = f"{first}, with {plural(len(others), 'more file')}," if others else first
    raise UnavailableError(
        f"{name} is a raw thread trace that has not been decoded. {' '.join(e.cause for e in errors)}",
        f"{errors[0].next_step} Or name the library's folder (--decoder).",
        errors[0].looked_in,
    )


class _Decoding:
    def __init__(self, request: TraceRequest, library: str, code: CodeObjects) -> None:
        self._request, self._library, self._code = request, library, code
        self._major: int | None = None
        self._hertz: int | None = None
        self._waves: list[tuple[WaveSlot, _Instructions]] = []
        self._readings: dict[int, Array] = {}
        self._occupancy = [np.zeros(0, _OCCUPANCY)]
        self._losses: list[str] = []

    def run(self) -> Timeline:
        part, failures = self._request.part, []
        for position, name in enumerate(part.files):
            self._request.task.report("Decoding", position / len(part.files))
            match = RAW_FILE.fullmatch(name)
            engine = int((match and (match["engine"] or match["old_engine"])) or position)
            try:
                status = self._decode(posixpath.join(part.folder, name), engine)
                reason = _STATUSES.get(status, f"status {status}") if status else ""
            except JobCrashedError as error:
                reason = f"the decoder crashed ({error.cause.rstrip('.')})"
            if reason:
                failures.append(f"{name} could not be decoded: {reason}.")
        occupancy = np.concatenate(self._occupancy)
        if not self._waves and (problems := failures or self._losses):
            raise InputError(problems[0])
        if not self._waves:
            raise builder.no_waves(part.label, np.unique(occupancy["cu"]).tolist())
        sites, rows = self._code.listing()
        collected = Builder(sites, sum(len(instructions.time) for _, instructions in self._waves))
        for slot, instructions in sorted(self._waves, key=lambda wave: wave[0]):
            collected.add(slot, np.stack([*instructions[:-1], rows[instructions.place]], axis=1))
        timeline = collected.finish(
            replace(
                builder.blank(part.label, self._major),
                clock=builder.shader_clock(self._readings, self._hertz, {s.engine for s, _ in self._waves}),
                curves=builder.occupancy(occupancy["time"], occupancy["flags"] & 1),
                notes=tuple(self._code.notes),
            )
        )
        if any(wave.lost for wave in timeline.waves):
            failures.append(_IMPOSSIBLE)
        return replace(timeline, losses=tuple(dict.fromkeys([*failures, *self._losses])))

    def _decode(self, path: str, engine: int) -> int:
        job = self._request.host.start(trace_decoder.decode(self._library, path), timeout=_SECONDS_PER_FILE)
        records: dict[str, bytearray] = defaultdict(bytearray)

        def take(event: Event) -> None:
            match event:
                case trace_decoder.Records():
                    records[event.name] += event.data
                case trace_decoder.CodeAt():
                    job.answer(event, self._code.around(event.code_object, event.address))
                case trace_decoder.WaveEnded():
                    slot = WaveSlot(engine, event.simd, event.slot, event.begin, event.end)
                    self._add_wave(slot, records.pop("instructions", bytearray()))
                case trace_decoder.Generation():
                    self._major = event.major
                case trace_decoder.ReferenceClock():
                    self._hertz = event.hertz

        status = job.follow(self._request.task, take)
        self._readings[engine] = np.frombuffer(records["realtime"], "<i8").reshape(-1, 3)
        self._occupancy.append(np.frombuffer(records["occupancy"], _OCCUPANCY))
        self._losses += [
            _INFO[info] for info in np.frombuffer(records["info"], "<i4").tolist() if info in _INFO
        ]
        return status

    def _add_wave(self, slot: WaveSlot, records: bytearray) -> None:
        instructions = self._instructions(records)
        if max(abs(slot.begin), abs(slot.end)) <= builder.TIME_LIMIT:
            self._waves.append((slot._replace(end=max(slot.begin, slot.end)), instructions))
        else:
            self._losses.append(_IMPOSSIBLE)

    def _instructions(self, data: bytearray) -> _Instructions:
        found = np.frombuffer(data, _INSTRUCTION)
        return _Instructions(
            found["time"].copy(),
            found["packed"].astype(np.uint8),
            found["packed"] >> 8,
            found["duration"].copy(),
            self._code.number(found["code_object"], found["address"]),
        )
