"""The events of a Chrome-format trace, gathered into columns a batch at a time.

Work for each event is left to C, through `map` and numpy: a loop in Python would cost more than parsing.
"""

import contextlib
import io
import itertools
import mmap
import re
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from operator import attrgetter, methodcaller
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np

from ktui.model.timeline import Array

TIME_LIMIT = 2**62
CURVE_LIMIT = 256
NO_TIME = -TIME_LIMIT
FLOW_PHASES = ("s", "t", "f")
_SPAN, _FLOW, _COUNTER, _OTHER = range(4)
_ROLES = {**dict.fromkeys(("X", "i", "I", "R"), _SPAN), **dict.fromkeys(FLOW_PHASES, _FLOW), "C": _COUNTER}
_EXACT_MICROSECONDS = 2**43
"""Up to here, a float of microseconds keeps its nanoseconds."""
_WHOLE_PART = re.compile(rb"(?<![\d.])\d+\.")
_LARGEST_COUNT = 1e30
_SAMPLES = msgspec.json.Decoder(list[dict[str, float]])
_SPILLED_BYTES = 16 * 2**20
_NUMBERS = msgspec.json.Decoder(list[float | None], strict=False)


class Event(msgspec.Struct, gc=False):
    ph: Any = ""
    name: Any = ""
    cat: Any = ""
    pid: Any = 0
    tid: Any = 0
    ts: msgspec.Raw = msgspec.Raw(b"null")
    dur: msgspec.Raw = msgspec.Raw(b"0")
    id: Any = None
    bp: Any = None
    args: msgspec.Raw = msgspec.Raw()
    ktui: tuple[int, int, int, int] | None = None
    """In our own exports: start, duration, stall and site, exactly."""

    def arguments(self) -> dict[str, Any]:
        return arguments_in(self.args)


class Key(NamedTuple):
    """What many events have in common."""

    phase: str
    name: str
    category: str
    thread: tuple[str, str]
    binds_to_next: bool
    """Whether the end of a flow belongs to the next span, and not to the one around it."""


_KEY_FIELDS = attrgetter("ph", "name", "cat", "pid", "tid", "bp")
_TIME, _DURATION, _ARGUMENTS, _ID, _EXACT = map(attrgetter, ("ts", "dur", "args", "id", "ktui"))


def arguments_in(data: bytes | msgspec.Raw) -> dict[str, Any]:
    try:
        arguments = msgspec.json.decode(data) if len(data) else None
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


class Column:
    """Numbers that arrive in batches, kept in one block so that no copy of them all is ever made."""

    def __init__(self, code: str) -> None:
        self._values = array(code)

    def __len__(self) -> int:
        return len(self._values)

    def add(self, values: Array) -> None:
        self._values.frombytes(values.astype(self._values.typecode).tobytes())

    def take(self) -> Array:
        """Gives the numbers away, so that they are freed as soon as the caller is done with them."""
        values, self._values = self._values, array(self._values.typecode)
        return np.frombuffer(values, values.typecode)


class Gathered:
    def __init__(self) -> None:
        self.keys: list[Key] = []
        self.span_key, self.span_start, self.span_duration = Column("i"), Column("q"), Column("q")
        self.detail_ends = Column("q")
        self.flow_key, self.flow_time, self.flow_id = Column("i"), Column("q"), Column("q")
        self.exact = Column("q")
        """The `ktui` members of our own exports, one after another."""
        self.others: list[tuple[Key, int, Event]] = []
        """Metadata, begins and ends, each with its time."""
        self.counters: dict[tuple[str, str, str], tuple[Column, Column]] = {}
        """The times and the values of each series, by its process, its counter and its own name."""
        self.untimed = 0
        self._numbers: dict[object, int] = defaultdict(itertools.count().__next__)
        self._roles = array("b")
        self._details: IO[bytes] = io.BytesIO()

    def add(self, events: list[Event]) -> None:
        key = self._number_keys(events)
        role, time = np.array(self._roles, np.int8)[key], nanoseconds(list(map(_TIME, events)))
        is_timed = time != NO_TIME
        self.untimed += int((~is_timed & (role != _OTHER)).sum())
        is_span, is_flow = is_timed & (role == _SPAN), is_timed & (role == _FLOW)
        if spans := list(itertools.compress(events, is_span.tolist())):
            duration = nanoseconds(list(map(_DURATION, spans)))
            self.add_spans(key[is_span], time[is_span], np.where(duration == NO_TIME, 0, duration), spans)
            if spans[0].ktui:
                self.exact.add(np.array(list(filter(None, map(_EXACT, spans))), np.int64))
        if flows := list(itertools.compress(events, is_flow.tolist())):
            self.flow_key.add(key[is_flow])
            self.flow_time.add(time[is_flow])
            self.flow_id.add(_integers(map(hash, map(str, map(_ID, flows))), len(flows)))
        counted = np.flatnonzero(is_timed & (role == _COUNTER))
        for number in np.unique(key[counted]).tolist():
            own = counted[key[counted] == number]
            self._add_counter(self.keys[number], time[own], list(map(events.__getitem__, own.tolist())))
        for at in np.flatnonzero(role == _OTHER).tolist():
            # A copy does not keep the whole batch's text alive.
            kept = Event(name=events[at].name, id=events[at].id, args=events[at].args.copy())
            self.others.append((self.keys[key[at]], int(time[at]), kept))

    def add_spans(self, key: Array, start: Array, duration: Array, events: Sequence[Event]) -> None:
        self.span_key.add(key)
        self.span_start.add(start)
        self.span_duration.add(duration)
        details = list(map(_ARGUMENTS, events))
        self.detail_ends.add(self._details.tell() + _integers(map(len, details), len(details)).cumsum())
        self._details.write(b"".join(details))
        if isinstance(self._details, io.BytesIO) and self._details.tell() > _SPILLED_BYTES:
            # Arguments are most of a large trace, and only those of the event in view are ever wanted.
            held, self._details = self._details.getvalue(), tempfile.TemporaryFile()  # noqa: SIM115
            self._details.write(held)

    def take_details(self) -> Array:
        with self._details as details:
            if isinstance(details, io.BytesIO):
                return np.frombuffer(details.getvalue(), np.uint8)
            details.flush()
            return np.frombuffer(mmap.mmap(details.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)

    def _add_counter(self, key: Key, times: Array, events: Sequence[Event]) -> None:
        try:
            samples = _SAMPLES.decode(b"[" + b",".join(map(_ARGUMENTS, events)) + b"]")
        except (ValueError, RecursionError):
            samples = []
        if len(samples) != len(events):
            samples = [_numbers_in(event.arguments()) for event in events]
        for series in dict.fromkeys(itertools.chain.from_iterable(samples)):
            values = np.array(list(map(methodcaller("get", series), samples)), np.float64)
            usable, name = np.abs(values) < _LARGEST_COUNT, (key.thread[0], key.name, series)
            if usable.any() and (name in self.counters or len(self.counters) < CURVE_LIMIT):
                columns = self.counters.setdefault(name, (Column("q"), Column("d")))
                columns[0].add(times[usable])
                columns[1].add(values[usable])

    def _number_keys(self, events: list[Event]) -> Array:
        numbers = self._numbers
        try:
            found = _integers(map(numbers.__getitem__, map(_KEY_FIELDS, events)), len(events))
        except TypeError:
            spelled = (
                tuple(
                    str(each or "") if isinstance(each, list | dict) else each for each in _KEY_FIELDS(event)
                )
                for event in events
            )
            found = _integers(map(numbers.__getitem__, spelled), len(events))
        new: list[Any] = list(itertools.islice(reversed(numbers), len(numbers) - len(self.keys)))
        for phase, name, category, process, thread, binding in reversed(new):
            self.keys.append(
                Key(str(phase), str(name), str(category or ""), (str(process), str(thread)), binding != "e")
            )
            self._roles.append(_ROLES.get(phase, _OTHER))
        return found


def _numbers_in(arguments: dict[str, Any]) -> dict[str, float]:
    numbers = ((name, value) for name, value in arguments.items() if isinstance(value, int | float))
    return {name: value for name, value in numbers if abs(value) < _LARGEST_COUNT}


def _integers(values: Iterable[int], count: int) -> Array:
    return np.fromiter(values, np.int64, count)


def nanoseconds(microseconds: Sequence[msgspec.Raw]) -> Array:
    """Takes numbers as they are written, quoted or not. What is no usable time becomes `NO_TIME`."""
    text = b"[" + b",".join(microseconds) + b"]"
    with contextlib.suppress(msgspec.DecodeError):
        values = np.array(_NUMBERS.decode(text), np.float64)
        known = ~np.isnan(values)
        values[~known] = 0
        largest = np.abs(values).max(initial=0)
        if largest < _EXACT_MICROSECONDS:
            return _joined(values, values % 1, known)
        if largest < 2**51 and not any(mark in text for mark in (b"-", b"e", b"E")):
            # Microseconds since 1970 leave a float no room for nanoseconds, so those are read apart.
            fractions = _NUMBERS.decode(_WHOLE_PART.sub(b"0.", text)) if b"." in text else 0
            return _joined(values, np.nan_to_num(np.array(fractions, np.float64)) % 1, known)
    return _integers(map(_one_time, microseconds), len(microseconds))


def _joined(values: Array, fraction: Array, known: Array) -> Array:
    whole = np.rint(values - fraction).astype(np.int64)
    return np.where(known, whole * 1000 + np.rint(fraction * 1000).astype(np.int64), NO_TIME)


def _one_time(written: msgspec.Raw) -> int:
    with contextlib.suppress(ValueError, ArithmeticError):
        value = Decimal(bytes(written).strip(b'"').decode()) * 1000
        if abs(value) < TIME_LIMIT:
            return round(value)
    return NO_TIME
