"""Tells a whole Nsight Compute report from a cut one, which NVIDIA's library loads without complaint.

A report is `NVR\\0`, a length and a file header, then blocks: a length, a protobuf header, and a payload.
"""

import importlib
import os
import struct
from typing import IO, NamedTuple

from ktui.worker.core.context import JobError

MAGIC = b"NVR\0"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
SIZE_LIMIT = 16 * 2**30
_HEADER_LIMIT = 256 * 2**20
_RESULTS_FIELD = 2
_PAYLOAD_FIELD = 5
_FIXED_SIZES = {1: 8, 5: 4}
_CHUNK = 1024
"""Small, because zstd can expand its input thirty thousand times."""


class Framing(NamedTuple):
    whole_bytes: int
    """Up to the end of the last whole block."""
    results: int


def walk(file: IO[bytes]) -> Framing:
    size = file.seek(0, os.SEEK_END)
    file.seek(len(MAGIC))
    whole = results = 0
    if _read_sized(file) is not None:
        whole = file.tell()
        while (header := _read_sized(file)) is not None and (fields := _integer_fields(header)) is not None:
            end = file.tell() + fields.get(_PAYLOAD_FIELD, 0)
            if end > size or not header:
                break
            whole = file.seek(end)
            results += fields.get(_RESULTS_FIELD, 0)
    return Framing(whole, results)


def decompress(source: IO[bytes], target: IO[bytes]) -> bool:
    """Writes what survives. Returns whether the stream was whole."""
    try:
        zstandard = importlib.import_module("zstandard")
    except ImportError:
        raise JobError("unavailable", "The Python package zstandard is not installed.") from None
    frame = zstandard.ZstdDecompressor().decompressobj()
    try:
        while chunk := (frame.eof and frame.unused_data) or source.read(_CHUNK):
            if frame.eof:
                frame = zstandard.ZstdDecompressor().decompressobj()
            target.write(frame.decompress(chunk))
            if target.tell() > SIZE_LIMIT:
                raise JobError(
                    "input", f"The report unpacks to more than the limit of {SIZE_LIMIT >> 30} GiB."
                )
    except zstandard.ZstdError:
        return False
    return bool(frame.eof)


def _read_sized(file: IO[bytes]) -> bytes | None:
    prefix = file.read(4)
    length = struct.unpack("<I", prefix)[0] if len(prefix) == 4 else None
    if length is None or length > _HEADER_LIMIT:
        return None
    data = file.read(length)
    return data if len(data) == length else None


def _integer_fields(message: bytes) -> dict[int, int] | None:
    """`None` if it is not protobuf."""
    fields, position = {}, 0
    try:
        while position < len(message):
            key, position = _varint(message, position)
            if key & 7 in _FIXED_SIZES:
                position += _FIXED_SIZES[key & 7]
                continue
            value, position = _varint(message, position)
            if key < 8 or key & 7 not in (0, 2):
                return None
            if key & 7:
                position += value
            else:
                fields[key >> 3] = value
    except IndexError:
        return None
    return fields if position == len(message) else None


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[position] & 0x7F) << shift
        position += 1
        if data[position - 1] < 0x80:
            return value, position
    raise IndexError("a varint has at most ten bytes")
