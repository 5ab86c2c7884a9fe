"""Framed messages: two lengths, a JSON object, then the raw bytes that it refers to."""

import json
import struct
from typing import IO, Any

Message = dict[str, Any]

FRAME_LIMIT = 512 * 2**20
_LENGTHS = struct.Struct("<II")
_BYTES_KEY = "\0bytes"


class WireError(Exception):
    """The stream does not hold a valid frame."""


def encode(message: Message) -> bytes:
    blob = bytearray()

    def refer(value: object) -> object:
        if not isinstance(value, bytes | bytearray | memoryview):
            raise TypeError(f"a {type(value).__name__} cannot be sent")
        start = len(blob)
        blob.extend(value)
        return {_BYTES_KEY: [start, len(blob)]}

    text = json.dumps(message, default=refer, separators=(",", ":")).encode()
    if len(text) + len(blob) > FRAME_LIMIT:
        raise WireError(f"a message of {len(text) + len(blob)} bytes passes the limit of {FRAME_LIMIT}")
    return _LENGTHS.pack(len(text), len(blob)) + text + blob


def read(stream: IO[bytes]) -> Message | None:
    """The next message, or `None` when the stream ends, even inside a frame."""
    lengths = _read_exactly(stream, _LENGTHS.size)
    if lengths is None:
        return None
    text_size, blob_size = _LENGTHS.unpack(lengths)
    if text_size + blob_size > FRAME_LIMIT:
        raise WireError(f"a frame of {text_size + blob_size} bytes passes the limit of {FRAME_LIMIT}")
    text = _read_exactly(stream, text_size)
    blob = _read_exactly(stream, blob_size)
    if text is None or blob is None:
        return None

    def resolve(value: Message) -> object:
        return blob[slice(*value[_BYTES_KEY])] if _BYTES_KEY in value else value

    try:
        message = json.loads(text, object_hook=resolve)
    except (ValueError, TypeError, RecursionError) as error:
        raise WireError(f"a frame is not valid: {error}") from error
    if not isinstance(message, dict):
        raise WireError("a frame does not hold an object")
    return message


def write(stream: IO[bytes], message: Message) -> None:
    pending = memoryview(encode(message))
    while pending:
        pending = pending[stream.write(pending) :]
    stream.flush()


def _read_exactly(stream: IO[bytes], size: int) -> bytes | None:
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
