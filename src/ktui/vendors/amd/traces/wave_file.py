"""The file of one wave, read with no Python object for any of its instructions."""

from typing import Any, NamedTuple

import numpy as np
import simdjson

from ktui.model.timeline import Array
from ktui.vendors.amd.traces.builder import COLUMNS
from ktui.vendors.amd.traces.folder import table

_PIECE_BYTES = 2**18
"""The parser needs twelve times the room of its text, so a long array is parsed in pieces."""
_SHORT_FILE_BYTES = 2**14
_LONG_ARRAY_BYTES = 2**10
_MOST_QUOTES = 1000


class WaveFile(NamedTuple):
    records: Array
    unstitched: int
    """Instructions that the decoder could not match to the code."""
    compute_unit: int


def read_wave(parser: simdjson.Parser, data: bytes) -> WaveFile:
    """Raises one of `UNREADABLE` for a file that is cut off or damaged."""
    outline, arrays = _set_arrays_aside(data) if len(data) > _SHORT_FILE_BYTES else (data, {})
    document: Any = parser.parse(outline)
    wave = document["wave"]
    records, unit = wave["instructions"], wave.get("cu", 0)
    unstitched = max(0, document.get("num_insts", 0) - document.get("num_stitched", 2**62))
    # The parser can be used again only once nothing refers to its document.
    del document, wave
    if arrays and isinstance(records, int):
        return WaveFile(_long_table(parser, data, *arrays[records]), int(unstitched), int(unit))
    return WaveFile(table(records, COLUMNS), int(unstitched), int(unit))


def _set_arrays_aside(data: bytes) -> tuple[bytes, dict[int, tuple[int, int]]]:
    """The text with a number in place of each long array of numbers, and by that number what it held.

    Such an array is a long stretch without a quote. Those that are not wanted are then never parsed.
    """
    kept, arrays = [], {}
    copied = at = 0
    for _ in range(_MOST_QUOTES):
        quote = data.find(b'"', at)
        end = len(data) if quote < 0 else quote
        if end - at > _LONG_ARRAY_BYTES:
            opening, closing = data.find(b"[", at, end), data.rfind(b"]", at, end)
            if at <= opening < closing and data[at:opening].strip() == b":":
                arrays[opening] = opening + 1, closing
                kept += [data[copied:opening], b"%d" % opening]
                copied = closing + 1
        if quote < 0:
            break
        at = quote + 1
    return b"".join([*kept, data[copied:]]), arrays


def _long_table(parser: simdjson.Parser, data: bytes, start: int, stop: int) -> Array:
    text, pieces = memoryview(data), []
    while start < stop:
        comma = data.find(b"],", start + _PIECE_BYTES, stop) + 1 or stop
        pieces.append(table(parser.parse(b"".join((b"[", text[start:comma], b"]"))), COLUMNS))
        start = comma + 1
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
