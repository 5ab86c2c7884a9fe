"""The JSON of a Chrome-format trace, as profilers really write it."""

import contextlib
import io
import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec

from ktui.formats.compression import is_compressed, unpack
from ktui.model.errors import InputError
from ktui.model.text import format_bytes
from ktui.storage.decoding import decode_text

SIZE_LIMIT = 2 * 2**30
TIME_LIMIT = 2**62
_REPAIR_TRIES = 8
_ABSENT = msgspec.Raw()


class Event(msgspec.Struct, gc=False):
    ph: Any = ""
    name: Any = ""
    cat: Any = ""
    pid: Any = 0
    tid: Any = 0
    ts: Any = None
    dur: Any = 0
    id: Any = None
    bp: Any = None
    args: msgspec.Raw = _ABSENT
    ktui: tuple[int, int, int, int] | None = None
    """In our own exports: start, duration, stall and site, exactly."""

    def arguments(self) -> dict[str, Any]:
        try:
            arguments = msgspec.json.decode(self.args) if len(self.args) else None
        except (ValueError, RecursionError):
            return {}
        return arguments if isinstance(arguments, dict) else {}


class _Object(msgspec.Struct, rename={"events": "traceEvents", "profiling_type": "profilingType"}):
    events: list[Event]
    profiling_type: Any = None
    ktui: msgspec.Raw = _ABSENT


@dataclass(frozen=True)
class ChromeFile:
    events: list[Event]
    profiling_type: object = None
    ktui: bytes = b""
    cut_off: bool = False


# Fractions stay text: as floats, microseconds since 1970 would lose their nanoseconds.
_DECODER = msgspec.json.Decoder(_Object | list[Event], float_hook=str)


def nanoseconds(value: Any) -> int | None:
    """From microseconds."""
    try:
        if type(value) is int:
            result = value * 1000
        elif type(value) is not str:
            return None
        elif value[-4:-3] == "." and value[-3:].isdigit():
            result = int(value[:-4] + value[-3:])
        elif 2**50 < abs(result := round(float(value) * 1000)) < TIME_LIMIT:
            result = round(Decimal(value) * 1000)
    except (ValueError, ArithmeticError):
        return None
    return result if -TIME_LIMIT < result < TIME_LIMIT else None


def parse(name: str, data: bytes) -> ChromeFile:
    cut_off = False
    if is_compressed(data):
        data, cut_off = _inflate(name, data)
    try:
        try:
            document = _DECODER.decode(data)
        except msgspec.ValidationError:
            raise
        except ValueError:
            document, cut_off = _repair(decode_text(data))
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply to be a trace.") from error
    except ValueError as error:
        raise InputError(f"{name} is not a Chrome-format trace: {error}.") from error
    if isinstance(document, list):
        return ChromeFile(document, cut_off=cut_off)
    return ChromeFile(document.events, document.profiling_type, bytes(document.ktui), cut_off)


def _inflate(name: str, data: bytes) -> tuple[bytes, bool]:
    inflated = io.BytesIO()
    try:
        for chunk in unpack(io.BytesIO(data)):
            if inflated.write(chunk) and inflated.tell() > SIZE_LIMIT:
                raise InputError(f"{name} unpacks to more than the limit of {format_bytes(SIZE_LIMIT)}.")
    except EOFError as error:
        # Bytes before damage may be wrong. Those before a cut are not.
        if error.__cause__:
            raise InputError(f"{name} is not a sound compressed file: {error.__cause__}.") from error
        return inflated.getvalue(), True
    return inflated.getvalue(), False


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
