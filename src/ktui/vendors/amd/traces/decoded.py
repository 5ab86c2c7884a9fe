"""A folder that rocprofv3 decoded: versions 3.0 and 3.1, PC sampling, and the layout before version 3."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
import simdjson

from ktui.analysis.timeline.cache import cached
from ktui.analysis.timeline.clock import occupancy_curve
from ktui.model.errors import InputError
from ktui.model.text import plural
from ktui.model.timeline import Array, Clock, Timeline
from ktui.storage.files import decode_text, read_bytes, read_text
from ktui.vendors.amd.traces import INDEX, builder, code
from ktui.vendors.amd.traces.builder import Builder, Instructions, WaveSlot
from ktui.vendors.features.traces import TraceRequest

T = TypeVar("T")

FILE_LIMIT = 2**30
SOURCE_LIMIT = 4 * 2**20
_SHORTEST_RECORD = len("[0,0,0,0,0],")
_NAMED_LOSSES = 3
_SNAPSHOT = "source_"
_UNREADABLE = (
    InputError,
    OSError,
    ValueError,
    TypeError,
    LookupError,
    RuntimeError,
    AttributeError,
    OverflowError,
)

_Time = Annotated[int, msgspec.Meta(ge=-builder.TIME_LIMIT, le=builder.TIME_LIMIT)]


class _WaveEntry(msgspec.Struct, array_like=True):
    file: str
    begin: _Time
    end: _Time


class _Index(msgspec.Struct):
    wave_filenames: dict[int, dict[int, dict[int, dict[int, _WaveEntry] | None] | None] | None] | None
    version: Any = None
    gfxip: int | None = None
    gfxv: Any = None
    thread_trace: Any = True


class _Folder:
    """Reads only the files that the folder has, whatever names its index holds."""

    def __init__(self, request: TraceRequest) -> None:
        self._request = request
        self._names = {name.lower(): name for name in request.part.files}
        self.root = self.fetch([INDEX])

    def fetch(self, names: list[str]) -> Path:
        present = [self._names[name.lower()] for name in names if name in self]
        return self._request.fetch(self._request.part.folder, present)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._names

    def path(self, name: str) -> Path:
        if name not in self:
            raise InputError(f"{name} is missing from {self._request.part.folder}.")
        return self.root / self._names[name.lower()]

    def size(self, name: str) -> int:
        """0 for one that cannot be read. This and `read` avoid `Path`, which thousands of waves make slow."""
        try:
            size = os.stat(f"{self.root}/{self._names[name.lower()]}").st_size
        except (KeyError, OSError):
            return 0
        return size if size <= FILE_LIMIT else 0

    def read(self, name: str, size: int) -> bytes:
        if not size:
            return b""
        with open(f"{self.root}/{self._names[name.lower()]}", "rb", buffering=0) as file:
            return file.read(size)

    def decode(self, name: str, shape: type[T]) -> T:
        data = read_bytes(self.path(name), FILE_LIMIT)
        try:
            return msgspec.json.decode(data if _is_plain(data) else decode_text(data), type=shape)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.path(name)} cannot be read: {error}.") from error


def _is_plain(data: bytes) -> bool:
    return data[:1] == b"{" and data[1:2] != b"\0" and data.isascii()


def read_decoded(request: TraceRequest) -> Timeline:
    folder = _Folder(request)
    index = folder.decode(INDEX, _Index)
    timeline = builder.blank(request.part.label, index.gfxip or {"vega": 9, "navi": 10}.get(str(index.gfxv)))
    waves = sorted(
        (WaveSlot(engine, simd, slot, entry.begin, max(entry.begin, entry.end)), entry.file)
        for engine, simds in (index.wave_filenames or {}).items()
        for simd, slots in (simds or {}).items()
        for slot, entries in (slots or {}).items()
        for entry in (entries or {}).values()
    )
    if not waves:
        folder.fetch(["code.json", "occupancy.json"])
        if index.thread_trace is False:
            return code.sampled(timeline, folder.decode("code.json", code.CodeFile).code or [])
        raise builder.no_waves(request.part.label, np.unique(_occupancy(folder)[:, 1]).tolist())
    lanes = Builder((), 0)
    for slot, _ in waves:
        lanes.add(slot, None)
    request.on_outline(lanes.outline(timeline))
    snapshots = [name for name in request.part.files if name.startswith(_SNAPSHOT)]
    names = [INDEX, "code.json", "occupancy.json", "realtime.json", "snapshots.json", *snapshots]
    names += [file for _, file in waves]
    folder.fetch(names)
    files = [f"{folder.root}/{name}" for name in request.part.files]
    loaded = cached(files, lambda: _load(request, folder, timeline, waves, before_v3=index.version is None))
    return replace(loaded, name=timeline.name)


def _load(
    request: TraceRequest,
    folder: _Folder,
    timeline: Timeline,
    waves: list[tuple[WaveSlot, str]],
    before_v3: bool,
) -> Timeline:
    notes, losses = [], []
    try:
        sites = code.read_sites(folder.decode("code.json", code.CodeFile).code or [], before_v3)
    except InputError as error:
        sites = []
        notes.append(error.cause)
    sizes = [folder.size(file) for _, file in waves]
    collected, parser = Builder(sites, sum(sizes) // _SHORTEST_RECORD), simdjson.Parser()
    lost, unstitched = [], 0
    for done, (slot, file) in enumerate(waves):
        request.task.check()
        request.task.report("Loading waves", done / len(waves))
        try:
            instructions, missed = _read_wave(parser, folder.read(file, sizes[done]))
            collected.add(slot, instructions)
            unstitched += missed
        except _UNREADABLE:
            collected.add(slot, None, lost=True)
            lost.append(f"{file} ({'cut off or damaged' if file in folder else 'missing'})")
    del parser  # It holds many times the size of the largest file.
    if lost:
        named = ", ".join(lost[:_NAMED_LOSSES]) + ", …" * (len(lost) > _NAMED_LOSSES)
        losses.append(f"{len(lost):,} of {plural(len(waves), 'wave')} could not be read: {named}.")
    if unstitched:
        losses.append(
            f"Trace data was lost: the decoder could not place {plural(unstitched, 'instruction')}."
            " Capture again with a larger buffer or fewer SIMDs."
        )
    if before_v3:
        notes.append("This layout records no stalls. Time in waits is counted; stalls at issue are unknown.")
    occupancy = _occupancy(folder)
    curves = [occupancy_curve(occupancy[:, 0], occupancy[:, 4] * 2 - 1, "waves")] if len(occupancy) else []
    if not curves:
        notes.append("The trace has no occupancy records.")
    timeline = replace(
        timeline,
        clock=_clock(folder, {slot.engine for slot, _ in waves}),
        curves=tuple(curves),
        sources=_sources(folder),
        notes=tuple(notes),
        losses=tuple(losses),
    )
    return collected.finish(timeline, waits_are_stalls=before_v3)


def _read_wave(parser: simdjson.Parser, data: bytes) -> tuple[Instructions | None, int]:
    """Also gives the number of instructions that the decoder could not match to the code."""
    document: Any = parser.parse(data if data[:2] in (b'{"', b"{\n", b"{\r") else decode_text(data).encode())
    missed = max(0, document.get("num_insts", 0) - document.get("num_stitched", 2**62))
    records = document["wave"]["instructions"]
    if not records:
        return None, missed
    return Instructions(*_table(records, len(Instructions._fields)).T), missed


def _table(records: Any, columns: int) -> Array:
    """Rows of integers, with no Python object for any. Newer writers add columns."""
    table = np.frombuffer(records.as_buffer(of_type="i"), np.int64).reshape(len(records), -1)
    if table.shape[1] < columns:
        raise ValueError("too few columns")
    return table[:, :columns]


def _occupancy(folder: _Folder) -> Array:
    """Rows of time, CU, SIMD, slot, and 1 for a start or 0 for an end."""
    tables = [np.zeros((0, 5), np.int64)]
    with contextlib.suppress(*_UNREADABLE):
        for key, raw in folder.decode("occupancy.json", dict[str, msgspec.Raw]).items():
            records: Any = simdjson.Parser().parse(bytes(raw)) if key.isdigit() else None
            if records and isinstance(records[0], int):
                bits = _table(records, 1)
                tables.append(
                    np.hstack(
                        [bits >> 23 << 3, bits >> 19 & 15, bits >> 12 & 3, bits >> 14 & 15, bits >> 18 & 1]
                    )
                )
            elif records:
                tables.append(_table(records, 5))
    return np.concatenate(tables)


def _clock(folder: _Folder, traced: set[int]) -> Clock | None:
    try:
        document = folder.decode("realtime.json", dict[str, Any])
        readings = {
            int(key[2:]): np.array(rows, np.int64)
            for key, rows in document.items()
            if key[:2] == "SE" and rows
        }
        return builder.shader_clock(readings, (document.get("metadata") or {}).get("frequency"), traced)
    except _UNREADABLE:
        return None


def _sources(folder: _Folder) -> dict[str, str]:
    def walk(node: dict[str, Any], path: str) -> Iterator[tuple[str, str]]:
        for name, child in node.items():
            below = f"{path}/{name.strip('/')}".removesuffix("/")
            if isinstance(child, dict):
                yield from walk(child, below)
            elif isinstance(child, str) and child.startswith(_SNAPSHOT):
                with contextlib.suppress(InputError):
                    yield below, read_text(folder.path(child), SOURCE_LIMIT)

    try:
        return dict(walk(folder.decode("snapshots.json", dict[str, Any]), ""))
    except _UNREADABLE:
        return {}
