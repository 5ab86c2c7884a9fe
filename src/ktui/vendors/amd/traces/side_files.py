"""What a decoded folder holds beside its waves. A damaged file costs only what it holds."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import simdjson

from ktui.model.errors import InputError
from ktui.model.text import plural
from ktui.model.timeline import Array, Clock, Curve, Timeline
from ktui.storage.files import read_text
from ktui.vendors.amd.traces import builder
from ktui.vendors.amd.traces.folder import UNREADABLE, Folder, table

SOURCE_LIMIT = 4 * 2**20
_SNAPSHOT = "source_"
_COUNTER_FILE = "_perfcounter.json"
_COUNTERS_PER_BANK = 4


def names(folder: Folder) -> list[str]:
    """Those that the index does not name."""
    found = [name for name in folder.names if name.startswith(_SNAPSHOT) or name.endswith(_COUNTER_FILE)]
    return ["occupancy.json", "realtime.json", "snapshots.json", *found]


def occupancy(folder: Folder) -> Array:
    """Rows of time, CU, SIMD, slot, and 1 for a start or 0 for an end."""
    tables = [np.zeros((0, 5), np.int64)]
    with contextlib.suppress(*UNREADABLE):
        document: Any = simdjson.Parser().parse(folder.read("occupancy.json"))
        for records in (document[engine] for engine in document if engine.isdigit()):
            if records and isinstance(records[0], int):
                bits = table(records, 1)
                fields = [bits >> 23 << 3, bits >> 19 & 15, bits >> 12 & 3, bits >> 14 & 15, bits >> 18 & 1]
                tables.append(np.hstack(fields))
            else:
                tables.append(table(records, 5))
    return np.concatenate(tables)


def clock(folder: Folder, traced: set[int]) -> Clock | None:
    try:
        document = folder.decode("realtime.json", dict[str, Any])
        readings = {
            int(key[2:]): np.array(rows, np.int64)
            for key, rows in document.items()
            if key[:2] == "SE" and rows
        }
        return builder.shader_clock(readings, (document.get("metadata") or {}).get("frequency"), traced)
    except UNREADABLE:
        return None


def sources(folder: Folder) -> dict[str, str]:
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
    except UNREADABLE:
        return {}


def with_counters(timeline: Timeline, folder: Folder, counters: Any, units: Mapping[int, int]) -> Timeline:
    """Adds a curve for each performance counter. `units` has the traced CU of each engine."""
    curves, notes = list(timeline.curves), list(timeline.notes)
    for engine, unit in units.items():
        if (file := f"se{engine}{_COUNTER_FILE}") not in folder:
            continue
        try:
            document: Any = simdjson.Parser().parse(folder.read(file))
            samples = table(document["data"], 7)
            for number, name in enumerate(counters or ()):
                bank, column = divmod(number, _COUNTERS_PER_BANK)
                own = samples[(samples[:, 5] == unit) & (samples[:, 6] == bank)]
                if len(own):
                    curves.append(_counter_curve(f"{name}, SE{engine}", own[:, 0], own[:, 1 + column]))
        except UNREADABLE:
            notes.append(f"{file} is cut off or damaged, so its counters are missing.")
    return replace(timeline, curves=tuple(curves), notes=tuple(notes))


def _counter_curve(name: str, times: Array, counts: Array) -> Curve:
    """Samples come at a fixed period, and one that is left out counted nothing."""
    times, kept = np.unique(times, return_index=True)
    period = int(np.median(np.diff(times))) if len(times) > 1 else 1
    quiet = np.flatnonzero(np.append(np.diff(times) >= 2 * period, True))
    times, counts = np.insert(times, quiet + 1, times[quiet] + period), np.insert(counts[kept], quiet + 1, 0)
    return Curve(name, "", times, counts)


def marker_files(listed: Any) -> list[tuple[int, str]]:
    """The engine and name of each file of `s_ttracedata` values that the index lists."""
    try:
        return [(int(engine), str(entry[0])) for engine, entries in listed.items() for entry in entries]
    except UNREADABLE:
        return []


def with_markers(
    timeline: Timeline, folder: Folder, files: Sequence[tuple[int, str]], units: Mapping[int, int]
) -> Timeline:
    """Gives each `s_ttracedata` the value that it wrote."""
    values: dict[int, int] = {}
    notes = list(timeline.notes)
    for engine, file in files:
        try:
            records = json.loads(folder.read(file))["records"]
            own = np.array([record[:5] for record in records if record[2] == units.get(engine)], object)
            values |= _written(timeline, engine, own.reshape(-1, 5))
        except UNREADABLE:
            notes.append(f"{file} cannot be read, so its s_ttracedata values are missing.")
    if not values:
        return replace(timeline, notes=tuple(notes))
    notes.append(f"{plural(len(values), 's_ttracedata event')} with a value, which the Event table shows.")
    marked = sorted(values)
    details = [b'{"Value":"%#x = %d"}' % (values[event], values[event]) for event in marked]
    ends = np.zeros(len(timeline.events), np.int64)
    ends[marked] = list(map(len, details))
    events = replace(
        timeline.events, details=np.frombuffer(b"".join(details), np.uint8), detail_ends=ends.cumsum(out=ends)
    )
    return replace(timeline, events=events, notes=tuple(notes))


def _written(timeline: Timeline, engine: int, records: Array) -> dict[int, int]:
    """By event. A record names no instruction, so it goes to the last `s_ttracedata` begun in its slot."""
    events, values = timeline.events, dict[int, int]()
    writes = np.array([site.text.startswith("s_ttracedata") for site in timeline.sites], bool)
    times, simds, slots = (records[:, column].astype(np.int64) for column in (0, 3, 4))
    lanes = {lane.name: lane for lane in timeline.lanes if not lane.depth}
    for simd, slot in set(zip(simds.tolist(), slots.tolist(), strict=True)):
        if lane := lanes.get(builder.lane_name(engine, simd, slot)):
            candidates = lane.first + np.flatnonzero(writes[events.site[lane.first : lane.stop]])
            own = np.flatnonzero((simds == simd) & (slots == slot))
            latest = events.start[candidates].searchsorted(times[own], "right") - 1
            found = candidates[latest[latest >= 0]].tolist()
            values.update(zip(found, map(int, records[own[latest >= 0], 1]), strict=True))
    return values
