"""Framed messages: a header, a JSON object, the raw bytes that it refers to, and a line end.

The line end pushes each frame through a launcher that holds output until one, as `srun` does.
"""

import io
import json
import os
import select
import struct
import zlib
from collections.abc import Callable
from typing import IO, Any, Protocol

from ktui.worker.core.records import flatten

Frame = dict[str, Any]

FRAME_LIMIT = 512 * 2**20
READY = b"\0ktui-worker-ready\0\n"
"""Whatever precedes this on the worker's stdout, such as a login banner, is not ours."""
BEAT_SECONDS = 1.0

_HEADER = struct.Struct("<III")
"""The sizes of the JSON, of the raw bytes, and of both once compressed (0 if they are not)."""
_BYTES_KEY = "\0bytes"
_SAMPLE_BYTES = 16 * 1024
_SMALLEST_COMPRESSED = 1024


class WireError(Exception):
    """The stream does not hold a valid frame."""


class Readable(Protocol):
    def read(self, size: int, /) -> bytes | None: ...


class Incoming:
    """Reads a descriptor. After each `BEAT_SECONDS` without a byte it calls `on_silence`, which may raise.

    Bytes count as signs of life, not frames: one frame can take minutes on a slow link.
    """

    def __init__(self, descriptor: int, on_silence: Callable[[float], None], early: bytes = b"") -> None:
        self._descriptor = descriptor
        self._on_silence = on_silence
        self._buffer = io.BytesIO(early)
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)

    def read(self, size: int, /) -> bytes:
        if data := self._buffer.read(size):
            return data
        silence = 0.0
        while not self._poll.poll(BEAT_SECONDS * 1000):
            silence += BEAT_SECONDS
            self._on_silence(silence)
        self._buffer = io.BytesIO(os.read(self._descriptor, 2**16))
        return self._buffer.read(size)


def encode(message: Frame, compress: bool = False) -> bytes:
    blob = bytearray()

    def refer(value: object) -> object:
        if not isinstance(value, bytes | bytearray | memoryview):
            return flatten(value)
        start = len(blob)
        blob.extend(value)
        return {_BYTES_KEY: [start, len(blob)]}

    text = json.dumps(message, default=refer, separators=(",", ":")).encode()
    _check_size(len(text) + len(blob))
    body = text + blob
    if compress and _shrinks(body) and len(packed := zlib.compress(body, 1)) < len(body):
        return b"".join((_HEADER.pack(len(text), len(blob), len(packed)), packed, b"\n"))
    return b"".join((_HEADER.pack(len(text), len(blob), 0), body, b"\n"))


def read(stream: Readable) -> Frame | None:
    """The next message, or `None` when the stream ends, even inside a frame."""
    header = _read_exactly(stream, _HEADER.size)
    if header is None:
        return None
    text_size, blob_size, packed_size = _HEADER.unpack(header)
    _check_size(max(text_size + blob_size, packed_size))
    body = _read_exactly(stream, packed_size or text_size + blob_size)
    end = None if body is None else _read_exactly(stream, 1)
    if body is None or end is None:
        return None
    if end != b"\n":
        raise WireError("a frame does not end where its header says")
    return _decode(_unpack(body, text_size + blob_size) if packed_size else body, text_size)


def write(stream: IO[bytes], message: Frame) -> None:
    write_all(stream.fileno(), encode(message))


def write_all(descriptor: int, data: bytes) -> None:
    pending = memoryview(data)
    while pending:
        try:
            pending = pending[os.write(descriptor, pending) :]
        except BlockingIOError:
            writable = select.poll()
            writable.register(descriptor, select.POLLOUT)
            writable.poll()


def _check_size(size: int) -> None:
    if size > FRAME_LIMIT:
        raise WireError(f"a message of {size:,} bytes passes the limit of {FRAME_LIMIT:,}")


def _shrinks(body: bytes) -> bool:
    """Judged on a sample, so that a compressed file costs no second pass."""
    if len(body) <= 2 * _SAMPLE_BYTES:
        return len(body) >= _SMALLEST_COMPRESSED
    middle = len(body) // 2
    sample = body[middle : middle + _SAMPLE_BYTES]
    return len(zlib.compress(sample, 1)) < 0.9 * len(sample)


def _unpack(packed: bytes, size: int) -> bytes:
    unpacker = zlib.decompressobj()
    try:
        body = unpacker.decompress(packed, size + 1)
    except zlib.error as error:
        raise WireError(f"a frame is damaged: {error}") from error
    if len(body) != size or not unpacker.eof:
        raise WireError("a frame does not unpack to the size in its header")
    return body


def _decode(body: bytes, text_size: int) -> Frame:
    taken = 0

    def resolve(value: Frame) -> object:
        nonlocal taken
        if _BYTES_KEY not in value:
            return value
        start, stop = value[_BYTES_KEY]
        # Each byte is referred to once, so a small frame cannot swell.
        if not taken == start <= stop <= len(body) - text_size:
            raise ValueError("it refers to bytes that it does not hold")
        taken = stop
        return body[text_size + start : text_size + stop]

    try:
        message = json.loads(body[:text_size], object_hook=resolve)
    except (ValueError, TypeError, RecursionError) as error:
        raise WireError(f"a frame is not valid: {error}") from error
    if not isinstance(message, dict):
        raise WireError("a frame does not hold an object")
    return message


def _read_exactly(stream: Readable, size: int) -> bytes | None:
    parts = []
    while size:
        try:
            part = stream.read(size)
        except ConnectionError:
            return None
        if not part:
            return None
        parts.append(part)
        size -= len(part)
    return b"".join(parts)
