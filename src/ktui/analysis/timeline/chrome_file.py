"""The JSON of a Chrome-format trace, as profilers really write it."""

import contextlib
import functools
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import msgspec

from ktui.analysis.timeline.chrome_events import Event, Gathered
from ktui.formats.compression import is_compressed, unpack
from ktui.model.errors import InputError
from ktui.model.task import Task
from ktui.model.text import format_bytes
from ktui.storage.decoding import decode_text

SIZE_LIMIT = 2 * 2**30
_BATCH_BYTES = 2**19
_REPAIR_TRIES = 8
_OPENING = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,\s*(?=\{)")


class _Object(msgspec.Struct, rename={"events": "traceEvents", "profiling_type": "profilingType"}):
    events: list[Event]
    profiling_type: Any = None
    ktui: msgspec.Raw = msgspec.Raw()


@dataclass
class ChromeFile:
    gathered: Gathered = field(default_factory=Gathered)
    profiling_type: object = None
    ktui: bytes = b""
    cut_off: bool = False


# A float that is out of range stays text, where it would stop the decoder.
_DECODER = msgspec.json.Decoder(_Object | list[Event], float_hook=str)
_BATCH_DECODER = msgspec.json.Decoder(list[Event], float_hook=str)


def read(name: str, path: Path, task: Task) -> ChromeFile:
    try:
        with path.open("rb") as source:
            return _read(name, source, path.stat().st_size, task)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def parse(name: str, data: bytes) -> ChromeFile:
    return _read(name, io.BytesIO(data), len(data), Task())


def _read(name: str, source: IO[bytes], size: int, task: Task) -> ChromeFile:
    """Sound events are taken in batches. What is left is read as a document, and repaired if need be."""
    if size > SIZE_LIMIT:
        raise InputError(f"{name} is larger than the limit of {format_bytes(SIZE_LIMIT)}.")
    file, pending, opening, wanted = ChromeFile(), bytearray(), b"", _BATCH_BYTES
    try:
        for chunk in _chunks(name, source, file):
            pending += chunk
            if len(pending) >= wanted:
                task.check()
                task.report("Reading events", source.tell() / size)
                opening = opening or _take_opening(pending)
                events = _take_events(pending) if opening else []
                file.gathered.add(events)
                # Where no batch ends, trying again only at twice the length keeps the time linear.
                wanted = _BATCH_BYTES if events else 2 * len(pending)
        # The empty event gives a repair something to keep, if the file ends inside the next one.
        pending[:0] = opening and opening + b'{"ph":"M"},'
        document, cut_off = _decode(pending)
        file.gathered.add(document if isinstance(document, list) else document.events)
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply to be a trace.") from error
    except (ValueError, OverflowError) as error:
        raise InputError(f"{name} is not a Chrome-format trace: {error}.") from error
    file.cut_off |= cut_off
    if not isinstance(document, list):
        file.profiling_type, file.ktui = document.profiling_type, bytes(document.ktui)
    return file


def _chunks(name: str, source: IO[bytes], file: ChromeFile) -> Iterator[bytes]:
    head, unpacked = source.read(16), 0
    source.seek(0)
    try:
        for chunk in (
            unpack(source) if is_compressed(head) else iter(functools.partial(source.read, _BATCH_BYTES), b"")
        ):
            if (unpacked := unpacked + len(chunk)) > SIZE_LIMIT:
                raise InputError(f"{name} unpacks to more than the limit of {format_bytes(SIZE_LIMIT)}.")
            yield chunk
    except EOFError as error:
        # Bytes before damage may be wrong. Those before a cut are not.
        if error.__cause__:
            raise InputError(f"{name} is not a sound compressed file: {error.__cause__}.") from error
        file.cut_off = True


def _take_opening(pending: bytearray) -> bytes:
    """Removes and returns all that comes before the first event."""
    found = _OPENING.search(pending)
    opening = bytes(pending[: found.end()]) if found else b""
    try:
        _DECODER.decode(opening + (b"]" if opening.lstrip() == b"[" else b"]}"))
    except ValueError:
        return b""
    if not pending[len(opening) : len(opening) + 4096].lstrip().startswith(b"{"):
        return b""
    del pending[: len(opening)]
    return opening


def _take_events(pending: bytearray) -> list[Event]:
    """Removes and returns the whole events. A cut inside a string or an argument does not decode."""
    for attempt in range(_REPAIR_TRIES):
        between = _BETWEEN_OBJECTS.search(pending, max(0, len(pending) - (1500 << attempt)))
        if between:
            with contextlib.suppress(ValueError):
                events = _BATCH_DECODER.decode(b"[" + pending[: between.start() + 1] + b"]")
                del pending[: between.end()]
                return events
    return []


def _decode(data: bytearray) -> tuple[Any, bool]:
    """Also says whether events were lost."""
    try:
        return _DECODER.decode(data), False
    except msgspec.ValidationError:
        raise
    except ValueError:
        return _repair(decode_text(bytes(data)))


def _repair(text: str) -> tuple[Any, bool]:
    """Another encoding, NaN, raw control characters, or a missing end. Also says whether events were lost."""
    try:
        return _DECODER.decode(text), False
    except msgspec.DecodeError as error:
        fault = str(error)
    bare = text.lstrip().startswith("[")
    if text.rstrip().endswith("]" if bare else "}"):
        with contextlib.suppress(json.JSONDecodeError):
            lenient = json.loads(text, strict=False, parse_float=str, parse_constant=str)
            return _DECODER.decode(json.dumps(lenient)), False
    end = len(text)
    for _ in range(_REPAIR_TRIES):
        end = text.rfind("}", 0, end)
        with contextlib.suppress(msgspec.DecodeError):
            # The format allows a last comma, and a bare array without its closing bracket.
            rest = "".join(text[end + 1 : end + 200].split()).removeprefix(",")
            unclosed = rest in (("", "]") if bare else ("]}", "],}"))
            return _DECODER.decode(text[: end + 1] + ("]" if bare else "]}")), not unclosed
    raise ValueError(fault)
