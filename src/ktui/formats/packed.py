"""Compressed bytes inside a binary. No more is made of them than was asked for."""

import io
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from ktui.formats.blob import Blob
from ktui.model.binary import DamagedError
from ktui.model.task import Task
from ktui.model.text import format_bytes

OBJECT_LIMIT = 2**30
"""Decompressed bytes of one object, which is held in memory."""

Method = Literal["zlib", "zstd", "lz4"]

_CHUNK = 2**20


@dataclass(frozen=True)
class Packed:
    blob: Blob
    method: Method

    def member(self, offset: int, size: int, task: Task) -> Blob:
        """An object that must be there whole."""
        if size > OBJECT_LIMIT:
            message = f"an object would decompress to {format_bytes(size)}, past the limit of "
            raise DamagedError(self.blob.start, message + format_bytes(OBJECT_LIMIT))
        data = self.read(offset, size, task)
        if len(data) < size:
            raise DamagedError(self.blob.start + self.blob.size, "the compressed data ends inside an object")
        return Blob.of(data)

    def read(self, offset: int, size: int, task: Task) -> bytes:
        """Returns fewer bytes than asked for at the end. What comes before `offset` is not kept."""
        if self.method == "lz4":
            return self._lz4_block(offset + size)[offset:]
        import zstandard

        source = self.blob.stream()
        if self.method == "zstd":
            more: Callable[[int], bytes] = zstandard.ZstdDecompressor().stream_reader(source).read
        else:
            more = partial(_inflate, zlib.decompressobj(), source)
        kept, position = io.BytesIO(), 0
        try:
            while position < offset + size and (chunk := more(min(_CHUNK, offset + size - position))):
                task.check()
                kept.write(chunk[max(0, offset - position) :])
                position += len(chunk)
        except (zstandard.ZstdError, zlib.error) as error:
            raise DamagedError(self.blob.start, f"the {self.method} data is corrupt ({error})") from error
        return kept.getvalue()

    def _lz4_block(self, size: int) -> bytes:
        """A block unpacks only as a whole, so `size` must reach its end."""
        import lz4.block

        try:
            return bytes(lz4.block.decompress(self.blob.read(0, self.blob.size), uncompressed_size=size))
        except lz4.block.LZ4BlockError as error:
            raise DamagedError(self.blob.start, "the lz4 data is corrupt") from error


def _inflate(inflater: "zlib._Decompress", source: io.BufferedReader, size: int) -> bytes:
    while not inflater.eof:
        packed = inflater.unconsumed_tail or source.read(_CHUNK)
        if (data := inflater.decompress(packed, size)) or not packed:
            return data
    return b""
