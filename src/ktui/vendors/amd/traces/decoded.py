"""A folder that rocprofv3 decoded: versions 3.0 and 3.1, PC sampling, and the layout before version 3."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import msgspec
import numpy as np
import simdjson

from ktui.analysis.timeline.cache import cached
from ktui.model.errors import InputError
from ktui.model.task import Task
from ktui.model.text import plural
from ktui.model.timeline import Timeline
from ktui.vendors.amd.traces import builder, code, side_files
from ktui.vendors.amd.traces.builder import Builder, WaveSlot
from ktui.vendors.amd.traces.file_names import INDEX
from ktui.vendors.amd.traces.folder import UNREADABLE, Folder
from ktui.vendors.amd.traces.wave_file import read_wave
from ktui.vendors.features.traces import TraceRequest

_CODE = "code.json"
_SHORTEST_RECORD = len("[0,0,0,0,0],")
_NAMED_LOSSES = 3
_BYTES_PER_REPORT = 2**20

_Time = Annotated[int, msgspec.Meta(ge=-builder.TIME_LIMIT, le=builder.TIME_LIMIT)]


class _WaveEntry(msgspec.Struct, array_like=True, gc=False):
    file: str
    begin: _Time
    end: _Time


class _Index(msgspec.Struct):
    wave_filenames: dict[int, dict[int, dict[int, dict[int, _WaveEntry] | None] | None] | None] | None
    version: Any = None
    gfxip: int | None = None
    gfxv: Any = None
    thread_trace: Any = True
    counter_names: Any = None
    shaderdata_filenames: Any = None

    def waves(self) -> list[tuple[WaveSlot, str]]:
        return sorted(
            (WaveSlot(engine, simd, slot, entry.begin, max(entry.begin, entry.end)), entry.file)
            for engine, simds in (self.wave_filenames or {}).items()
            for simd, slots in (simds or {}).items()
            for slot, entries in (slots or {}).items()
            for entry in (entries or {}).values()
        )


def read_decoded(request: TraceRequest) -> Timeline:
    folder = Folder(request)
    return replace(cached(folder.identity(), lambda: _load(request, folder)), name=request.part.label)


def _load(request: TraceRequest, folder: Folder) -> Timeline:
    index = folder.decode(INDEX, _Index)
    timeline = builder.blank(request.part.label, index.gfxip or {"vega": 9, "navi": 10}.get(str(index.gfxv)))
    waves, before_v3 = index.waves(), index.version is None
    if not waves:
        folder.fetch([_CODE, "occupancy.json"])
        if index.thread_trace is False:
            return code.sampled(timeline, folder.decode(_CODE, code.CodeFile).code or [])
        raise builder.no_waves(request.part.label, np.unique(side_files.occupancy(folder)[:, 1]).tolist())
    slots, files = zip(*waves, strict=True)
    request.on_outline(builder.outline(timeline, slots))
    markers = side_files.marker_files(index.shaderdata_filenames)
    folder.fetch([_CODE, *side_files.names(folder), *files, *(file for _, file in markers)])

    notes = []
    try:
        sites = code.read_sites(folder.decode(_CODE, code.CodeFile).code or [], before_v3)
    except InputError as error:
        sites = []
        notes.append(error.cause)
    if before_v3:
        notes.append("This layout records no stalls. Time in waits is counted; stalls at issue are unknown.")
    occupancy = side_files.occupancy(folder)
    if not len(occupancy):
        notes.append("The trace has no occupancy records.")
    timeline = replace(
        timeline,
        clock=side_files.clock(folder, {slot.engine for slot in slots}),
        curves=builder.occupancy(occupancy[:, 0], occupancy[:, 4]),
        sources=side_files.sources(folder),
        notes=tuple(notes),
    )

    collected = Builder(sites, sum(map(folder.size, files)) // _SHORTEST_RECORD)
    unstitched, units = _read_waves(folder, waves, collected, request.task)
    timeline = collected.finish(timeline, waits_are_stalls=before_v3)
    timeline = side_files.with_counters(timeline, folder, index.counter_names, units)
    timeline = side_files.with_markers(timeline, folder, markers, units)
    lost = [file for file, wave in zip(files, timeline.waves, strict=True) if wave.lost]
    return replace(timeline, losses=_losses(folder, lost, len(files), unstitched))


def _read_waves(
    folder: Folder, waves: Sequence[tuple[WaveSlot, str]], collected: Builder, task: Task
) -> tuple[int, dict[int, int]]:
    """Gives the number of instructions that the decoder could not place, and each engine's traced CU."""
    parser, units = simdjson.Parser(), dict[int, int]()
    unstitched, unreported = 0, _BYTES_PER_REPORT
    for done, (slot, file) in enumerate(waves):
        if unreported >= _BYTES_PER_REPORT:
            unreported = 0
            task.check()
            task.report("Loading waves", done / len(waves))
        try:
            data = folder.read(file)
            unreported += len(data)
            wave = read_wave(parser, data)
        except UNREADABLE:
            collected.add(slot, None)
        else:
            collected.add(slot, wave.records)
            unstitched += wave.unstitched
            units.setdefault(slot.engine, wave.compute_unit)
    return unstitched, units


def _losses(folder: Folder, lost: Sequence[str], waves: int, unstitched: int) -> tuple[str, ...]:
    losses = []
    if lost:
        named = [f"{f} ({'cut off or damaged' if f in folder else 'missing'})" for f in lost[:_NAMED_LOSSES]]
        listed = ", ".join(named) + (", …" if len(lost) > _NAMED_LOSSES else "")
        losses.append(f"{len(lost):,} of {plural(waves, 'wave')} could not be read: {listed}.")
    if unstitched:
        losses.append(
            f"Trace data was lost: the decoder could not place {plural(unstitched, 'instruction')}."
            " Capture again with a larger buffer or fewer SIMDs."
        )
    return tuple(losses)
