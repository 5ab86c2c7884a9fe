"""Our own Chrome-format files: Perfetto draws them, and ktui reads back all that it wrote."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from ktui.analysis.timeline.chrome_file import ChromeFile
from ktui.analysis.timeline.clock import make_clock, seconds_at
from ktui.analysis.timeline.layout import lane_of
from ktui.analysis.timeline.totals import complete
from ktui.model.errors import InputError
from ktui.model.task import Task
from ktui.model.timeline import Array, Coverage, Events, Timeline, Totals

FORMAT_VERSION = 1
_BATCH = 20_000


class _Versioned(msgspec.Struct):
    version: int


class _Header(_Versioned):
    timeline: Timeline


def chrome_chunks(timeline: Timeline, task: Task) -> Iterator[bytes]:
    """Without a measured clock, a cycle is written as a nanosecond."""
    yield b'{"traceEvents":[\n'
    for position, batch in enumerate(filter(None, _batches(timeline, task))):
        yield (b",\n" if position > 0 else b"") + b",\n".join(map(msgspec.json.encode, batch))
    bare = replace(timeline, events=Events(), totals=Totals(), coverage=Coverage())
    header = msgspec.json.encode(_Header(FORMAT_VERSION, bare), enc_hook=lambda array: array.tolist())
    yield b'\n],"displayTimeUnit":"ns","ktui":' + header + b"}\n"


def _microseconds(timeline: Timeline, times: Array) -> Array:
    """In whole nanoseconds: Perfetto rounds a start and a length apart, which would overlap neighbours."""
    if timeline.clock is None:
        return np.asarray((times - timeline.begin) / 1000)
    seconds = seconds_at(timeline.clock, times) - seconds_at(timeline.clock, np.array(timeline.begin))
    return np.asarray(np.round(seconds * 1e9) / 1000)


def _batches(timeline: Timeline, task: Task) -> Iterator[list[dict[str, Any]]]:
    events = timeline.events
    groups = {group: pid for pid, group in enumerate(dict.fromkeys(lane.group for lane in timeline.lanes), 1)}
    threads = [{"pid": groups[lane.group], "tid": tid} for tid, lane in enumerate(timeline.lanes, 1)]
    yield [
        {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": group or timeline.name}}
        for group, pid in groups.items()
    ]
    for lane, thread in zip(timeline.lanes, threads, strict=True):
        yield [{"ph": "M", "name": "thread_name", **thread, "args": {"name": lane.name}}]
        for low in range(lane.first, lane.stop, _BATCH):
            task.check()
            task.report("Exporting", low / len(events))
            yield list(_spans(timeline, range(low, min(low + _BATCH, lane.stop)), thread))
    times = _microseconds(timeline, events.start[timeline.links]).tolist()
    yield [
        {"ph": phase, "name": "link", "cat": "link", "id": number, "bp": "e", "ts": time}
        | threads[lane_of(timeline, event)]
        for number, pair in enumerate(timeline.links.tolist())
        for phase, (time, event) in zip("sf", sorted(zip(times[number], pair, strict=True)), strict=True)
    ]
    for curve in timeline.curves:
        samples = zip(_microseconds(timeline, curve.times).tolist(), curve.values.tolist(), strict=True)
        yield [
            {"ph": "C", "name": curve.name, "pid": 0, "ts": at, "args": {curve.unit or "count": v}}
            for at, v in samples
        ]


def _spans(timeline: Timeline, numbers: range, thread: dict[str, int]) -> Iterator[dict[str, Any]]:
    events, part = timeline.events, slice(numbers.start, numbers.stop)
    starts = _microseconds(timeline, events.start[part])
    # Perfetto drops a span that overlaps the next without holding it.
    lengths = np.round(
        _microseconds(timeline, events.start[part] + timeline.coverage.shown[part]) - starts, 3
    )
    exact = np.stack(
        [column[part] for column in (events.start, events.duration, events.stall, events.site)], 1
    )
    for number, at, length, row in zip(
        numbers, starts.tolist(), lengths.tolist(), exact.tolist(), strict=True
    ):
        site = timeline.sites[row[3]]
        arguments: Any = {timeline.unit: row[1]}
        if detail := events.detail(number):
            arguments = msgspec.Raw(detail)
        elif timeline.measures_stall:
            arguments |= {"stall": row[2], "source": site.source} if site.source else {"stall": row[2]}
        yield {
            "ph": "X",
            "name": site.text,
            "cat": site.kind,
            **thread,
            "ts": at,
            "dur": length,
            "args": arguments,
            "ktui": row,
        }


def restore(name: str, file: ChromeFile) -> Timeline:
    try:
        version = msgspec.json.decode(file.ktui, type=_Versioned).version
        if version > FORMAT_VERSION:
            raise InputError(f"{name} is a version {version} timeline.", "Upgrade ktui.")
        timeline = msgspec.json.decode(file.ktui, type=_Header, dec_hook=_array).timeline
        gathered = file.gathered
        events = Events(*gathered.exact.take().reshape(-1, 4).T.copy())
        text, ends = gathered.take_details().tobytes(), gathered.detail_ends.take().tolist()
        details = [text[start:end] for start, end in itertools.pairwise([0, *ends])]
        if len(details) != len(events):
            raise ValueError("some of its spans are not ktui's")
        if timeline.is_program:
            # Most only repeat their figures for Perfetto.
            figure = f'"{timeline.unit}"'.encode()
            details = [b"" if figure in detail else detail for detail in details]
        if any(details):
            joined = np.frombuffer(b"".join(details), np.uint8)
            events = replace(events, details=joined, detail_ends=np.cumsum(list(map(len, details))))
        clock = timeline.clock and make_clock(
            timeline.clock.cycles, timeline.clock.seconds, timeline.clock.assumed
        )
        timeline = replace(
            timeline, events=events, clock=clock, links=timeline.links.astype(np.int64).reshape(-1, 2)
        )
        _check(timeline)
    except (ValueError, IndexError, OverflowError, RecursionError) as error:
        raise InputError(f"{name} is a damaged ktui timeline: {error}.", "Export it again.") from error
    return complete(timeline)


def _array(_: type, values: Any) -> Array:
    array = np.array(values)
    if array.dtype.kind not in "if" or not array.ndim:
        raise ValueError("expected numbers")
    return array


def _check(timeline: Timeline) -> None:
    events = timeline.events

    def within(values: Array, low: int, high: int) -> bool:
        return bool(((values >= low) & (values < high)).all())

    def tile(parts: list[tuple[int, int]]) -> bool:
        bounds = [(0, 0), *parts, (len(events), len(events))]
        return all(a[1] == b[0] <= b[1] for a, b in itertools.pairwise(bounds))

    sound = (
        abs(timeline.begin) < 2**61
        and 0 <= timeline.span < 2**61
        and tile([(lane.first, lane.stop) for lane in timeline.lanes])
        and (not timeline.waves or tile([(wave.first, wave.stop) for wave in timeline.waves]))
        and all(
            0 <= wave.lane < len(timeline.lanes) and wave.begin <= wave.end < 2**61 for wave in timeline.waves
        )
        and all(within(np.diff(events.start[lane.first : lane.stop]), 0, 2**61) for lane in timeline.lanes)
        and all(
            curve.times.shape == curve.values.shape == (curve.times.size or 1,) for curve in timeline.curves
        )
        and within(events.site, 0, len(timeline.sites))
        and within(np.append(events.duration, events.stall), 0, 2**61)
        and within(timeline.links, 0, len(events))
    )
    if not sound:
        raise ValueError("its events do not fit its lanes")
