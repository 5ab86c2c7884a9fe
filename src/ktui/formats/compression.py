"""Files that gzip, xz, bzip2 or zstd has compressed."""

import contextlib
import io
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

_GZIP, _XZ, _BZIP2, _ZSTD = b"\x1f\x8b\x08", b"\xfd7zXZ\0", b"BZh", b"\x28\xb5\x2f\xfd"
_SUFFIX = re.compile(r"(?<=.)\.(?:gz|xz|bz2|zst)$", re.IGNORECASE)
_INPUT_BYTES = 1024
"""Small, because a few bytes can stand for megabytes."""


def is_compressed(head: bytes) -> bool:
    return head.startswith((_GZIP, _XZ, _ZSTD)) or (head.startswith(_BZIP2) and head[4:10] == b"1AY&SY")


def inner_name(name: str) -> str:
    return _SUFFIX.sub("", name)


def inner_head(head: bytes) -> bytes:
    """The start of what a file holds, as far as the start of the file gives it."""
    found = b""
    with contextlib.suppress(EOFError):
        for chunk in unpack(io.BytesIO(head)):
            if len(found := found + chunk) >= 2**16:
                break
    return found[: 2**16]


def unpack(source: IO[bytes]) -> Iterator[bytes]:
    """Yields all that survives, then raises `EOFError` if the file is cut off or damaged."""
    data = source.read(_INPUT_BYTES)
    new_stream, damage = _codec(data)
    while data:
        stream = new_stream()
        while not stream.eof:
            if not data:
                raise EOFError
            try:
                yield stream.decompress(data)
            except damage as error:
                raise EOFError from error
            data = source.read(_INPUT_BYTES)
        # Parallel compressors write many streams, and tapes pad the last.
        data = (stream.unused_data + data).lstrip(b"\0")


def _codec(head: bytes) -> tuple[Callable[[], Any], type[Exception]]:
    if head.startswith(_XZ):
        import lzma

        return lzma.LZMADecompressor, lzma.LZMAError
    if head.startswith(_BZIP2):
        import bz2

        return bz2.BZ2Decompressor, OSError
    if head.startswith(_ZSTD):
        import zstandard

        return zstandard.ZstdDecompressor().decompressobj, zstandard.ZstdError
    return lambda: zlib.decompressobj(31), zlib.error
