"""Turns the events of a Chrome-format trace into a timeline."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from ktui.analysis.timeline.chrome_events import FLOW_PHASES, NO_TIME, Event, Gathered, Key, arguments_in
from ktui.analysis.timeline.chrome_file import ChromeFile
from ktui.analysis.timeline.dialects import Dialect, Named
from ktui.analysis.timeline.stacking import natural, stack
from ktui.analysis.timeline.totals import complete
from ktui.model.errors import InputError
from ktui.model.task import Task
from ktui.model.text import plural
from ktui.model.timeline import Array, Curve, Events, Lane, Site, Timeline

_DEVICES = ("GPU", "NPU")
_BATCH = 2**16

Thread = tuple[str, str]
_Mark = tuple[Key, int, Event]


def read_chrome(name: str, file: ChromeFile, dialect: Dialect, task: Task) -> Timeline:
    gathered, losses = file.gathered, []
    labels = _Labels(gathered.others)
    # Some writers pad their list with `{}`, which is no event.
    marks = [
        other for other in gathered.others if other[0].phase != "M" and (other[0].phase or other[0].name)
    ]
    timed = [mark for mark in marks if mark[1] != NO_TIME]
    untimed = gathered.untimed + len(marks) - len(timed)
    unopened, unfinished = _pair_marks(gathered, timed, dialect)
    if not len(gathered.span_key):
        raise InputError(
            f"{name} holds no timed events.", "Record again, with some work inside the profiled part."
        )
    start, duration = gathered.span_start.take(), gathered.span_duration.take()
    backwards = int((duration < 0).sum())
    np.maximum(duration, 0, out=duration)
    origin = int(start.min())
    end = max(
        [
            int((start + duration).max()),
            *(time for key, time, _ in timed if unfinished and key.phase in "BEbe"),
        ]
    )
    if end - origin > 2**61:
        raise InputError(f"The times in {name} lie more than 70 years apart.")
    if unfinished:
        duration[-unfinished:] = end - start[-unfinished:]
    start -= origin

    key = gathered.span_key.take()
    threads = sorted(
        {gathered.keys[each].thread for each in np.flatnonzero(np.bincount(key))}, key=labels.order
    )
    numbers = {thread: number for number, thread in enumerate(threads)}
    thread_of = np.array([numbers.get(each.thread, -1) for each in gathered.keys], np.int32)
    lanes, order = stack([labels.names(thread) for thread in threads], thread_of[key], start, duration, task)
    start, duration = start[order], duration[order]
    events = Events(start, duration, details=gathered.take_details(), detail_ends=gathered.detail_ends.take())
    sites, site = _sites(gathered.keys, key, events, order, dialect, labels)
    stall = np.zeros(len(site), np.int64)
    np.copyto(stall, duration, where=np.array([each.kind == "wait" for each in sites])[site])
    events = replace(events, stall=stall, site=site, detail_of=order)

    if file.cut_off:
        losses.append("The file is cut off: the events after the cut are lost.")
    if untimed + unopened:
        losses.append(f"Left out: {plural(untimed + unopened, 'event')} with no usable time or no beginning.")
    if unfinished:
        losses.append(f"Drawn to the end of the trace: {plural(unfinished, 'span')} that never ended.")
    if backwards:
        losses.append(f"Drawn with no length: {plural(backwards, 'span')} of negative duration.")
    timeline = Timeline(
        name,
        dialect.origin,
        unit=dialect.unit,
        nests=dialect.nests,
        end=end - origin,
        lanes=tuple(itertools.chain.from_iterable(lanes)),
        sites=sites,
        events=events,
        links=_links(gathered, thread_of, lanes, events, origin),
        curves=tuple(_curves(gathered, origin)),
        notes=dialect.notes,
        losses=tuple(losses),
    )
    return complete(timeline)


class _Labels:
    """What the metadata says of processes and threads."""

    def __init__(self, others: Sequence[_Mark]) -> None:
        self._labels: dict[tuple[str, ...], Any] = {}
        for key, _, event in others:
            if key.phase == "M":
                owner = key.thread if key.name.startswith("thread") else key.thread[:1]
                self._labels[(key.name, *owner)] = next(iter(event.arguments().values()), None)

    def names(self, thread: Thread) -> tuple[str, str]:
        process = str(self._labels.get(("process_name", thread[0])) or thread[0])
        if label := self._labels.get(("process_labels", thread[0])):
            process = f"{label} {process}"
        return process.strip(), str(self._labels.get(("thread_name", *thread)) or thread[1]).strip()

    def order(self, thread: Thread) -> tuple[object, ...]:
        """Devices come first, or a deep Python stack would push them off the screen."""

        def rank(*key: str) -> float:
            index = self._labels.get(key)
            return index if isinstance(index, int | float) else math.inf

        process, name = map(natural, thread)
        on_host = not self.names(thread)[0].startswith(_DEVICES)
        return (
            on_host,
            rank("process_sort_index", thread[0]),
            process,
            rank("thread_sort_index", *thread),
            name,
        )


def _pair_marks(gathered: Gathered, timed: Sequence[_Mark], dialect: Dialect) -> tuple[int, int]:
    """Makes spans of begins and ends, which a file may hold in any order.

    Returns how many ends had no begin, and how many begins had no end. Those are the last of the spans.
    """
    pending: dict[tuple[object, ...], list[_Mark]] = defaultdict(list)
    spans: list[tuple[Key, int, Event, int]] = []
    unopened = 0
    marks = (mark for mark in timed if mark[0].phase in ("B", "E", "b", "e"))
    for key, time, event in sorted(marks, key=lambda mark: mark[1]):
        if key.phase in "be":
            stack = pending[key.thread[0], key.category, str(event.id)]
        else:
            stack = pending[key.thread, dialect.pairing(event.arguments())]
        if key.phase in "Bb":
            stack.append((key, time, event))
        elif stack:
            spans.append((*stack.pop(), time))
        else:
            unopened += 1
    unfinished = [(*mark, mark[1]) for stack in pending.values() for mark in stack]
    if spans := spans + unfinished:
        numbers = {key: number for number, key in enumerate(gathered.keys)}
        keys, starts, events, ends = zip(*spans, strict=True)
        start = np.array(starts, np.int64)
        gathered.add_spans(np.array([numbers[key] for key in keys]), start, np.array(ends) - start, events)
    return unopened, len(unfinished)


def _sites(
    keys: Sequence[Key], key: Array, events: Events, order: Array, dialect: Dialect, labels: _Labels
) -> tuple[tuple[Site, ...], Array]:
    """Returns the sites as the lanes first show them, and each event's. `key` is in the file's order."""
    variants: list[tuple[int, dict[str, Any]]] = [(number, {}) for number in range(len(keys))]
    if names := dialect.site_arguments:
        numbers: dict[tuple[int, Any], int] = defaultdict(itertools.count().__next__)
        described = zip(key.tolist(), _chosen_arguments(events, names), strict=True)
        key = np.fromiter(map(numbers.__getitem__, described), np.int32, len(key))
        variants = [
            (number, dict(zip(names, msgspec.structs.astuple(values), strict=True)))
            for number, values in numbers
        ]
    key = key[order]
    first_seen = np.full(len(variants), len(key), np.int32)
    np.minimum.at(first_seen, key, np.arange(len(key), dtype=np.int32))
    sites: dict[Site, int] = {}
    site_of = np.zeros(len(variants), np.int32)
    for variant in np.argsort(first_seen)[: np.count_nonzero(first_seen < len(key))].tolist():
        number, arguments = variants[variant]
        own = keys[number]
        site = dialect.site(Named(own.name, own.category, *labels.names(own.thread)), arguments)
        site_of[variant] = sites.setdefault(site, len(sites))
    return tuple(sites), site_of[key]


def _chosen_arguments(events: Events, names: Sequence[str]) -> Iterator[Any]:
    """Yields a record of those arguments for each event, without building the others."""
    fields = {f"field{number}": name for number, name in enumerate(names)}
    record = msgspec.defstruct(
        "Chosen", [(field, str | int | None, None) for field in fields], rename=fields, frozen=True, gc=False
    )
    decoder, text, absent = msgspec.json.Decoder(record), events.details.data, record()

    def one(start: int, end: int) -> Any:
        arguments = arguments_in(bytes(text[start:end]))
        return record(*(None if arguments.get(name) is None else str(arguments[name]) for name in names))

    bounds = np.append(0, events.detail_ends)
    for first in range(0, len(events.detail_ends), _BATCH):
        edges = bounds[first : first + _BATCH + 1]
        try:
            found = iter(decoder.decode_lines(text[edges[0] : edges[-1]]))
        except (ValueError, RecursionError):
            yield from itertools.starmap(one, itertools.pairwise(edges.tolist()))
        else:
            yield from [next(found, absent) if length else absent for length in np.diff(edges).tolist()]


def _links(
    gathered: Gathered, thread_of: Array, lanes: Sequence[Sequence[Lane]], events: Events, origin: int
) -> Array:
    """Joins the spans at the successive points of each flow."""
    keys, key, time, flow = (
        gathered.keys,
        gathered.flow_key.take(),
        gathered.flow_time.take(),
        gathered.flow_id.take(),
    )
    time -= origin
    flow ^= np.array([hash(each.category) for each in keys], np.int64)[key]
    phase = np.array(
        [FLOW_PHASES.index(each.phase) if each.phase in FLOW_PHASES else 0 for each in keys], np.int8
    )[key]
    to_next = np.array([each.phase == "f" and each.binds_to_next for each in keys], bool)
    event = np.full(len(key), -1, np.int32)
    for first in range(0, len(key), _BATCH):
        thread = thread_of[key[first : first + _BATCH]]
        for number in np.unique(thread[thread >= 0]).tolist():
            points = first + np.flatnonzero(thread == number)
            event[points] = _bound(events, lanes[number], time[points], to_next[key[points]])
    order = np.lexsort((phase, time, flow))
    del time, key
    flow, event = flow[order], event[order]
    joined = (flow[1:] == flow[:-1]) & (phase[order][1:] > 0) & (event[1:] != event[:-1])
    joined &= (event[1:] >= 0) & (event[:-1] >= 0)
    links = np.stack([event[:-1][joined], event[1:][joined]], axis=1)
    return np.asarray(links[np.lexsort(links.T[::-1])])


def _bound(events: Events, lanes: Sequence[Lane], times: Array, to_next: Array) -> Array:
    """Returns the innermost span around each point, unless it is an end that binds to the next span."""
    found = np.full(len(times), -1)
    for lane in lanes:
        around = lane.first + events.start[lane.first : lane.stop].searchsorted(times, "right") - 1
        inside = (around >= lane.first) & (
            times < events.start[around] + np.maximum(events.duration[around], 1)
        )
        found[inside] = around[inside]
    following = lanes[0].first + events.start[lanes[0].first : lanes[0].stop].searchsorted(times)
    return np.where(to_next & (following < lanes[0].stop), following, found)


def _curves(gathered: Gathered, origin: int) -> Iterator[Curve]:
    for (_, name, series), columns in gathered.counters.items():
        times, values = (column.take() for column in columns)
        order = np.lexsort((values, times))
        yield Curve(name, series, times[order] - origin, values[order])
