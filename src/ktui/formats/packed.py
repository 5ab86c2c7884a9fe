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
_LZ4_LONG = 15
_LZ4_LEAST_MATCH = 4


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
        """Fewer bytes than asked for at the end. What comes before `offset` is not kept."""
        if self.method == "lz4":
            return bytes(self._lz4_block(offset + size, task)[offset:])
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

    def _lz4_block(self, size: int, task: Task) -> bytearray:
        """Each step has some literal bytes, and then a stretch to copy from what is already there."""
        data, made, position = self.blob.read(0, min(self.blob.size, 2 * size + 16)), bytearray(), 0

        def length(count: int) -> int:
            nonlocal position
            more = count == _LZ4_LONG
            while more and position < len(data):
                count, more = count + data[position], data[position] == 0xFF
                position += 1
            return min(count, size - len(made))

        while position < len(data) and len(made) < size:
            task.check()
            token, position = data[position], position + 1
            count = length(token >> 4)
            made += data[position : position + count]
            position += count + 2
            if position > len(data) or len(made) == size:
                break
            distance = data[position - 2] | data[position - 1] << 8
            if not 0 < distance <= len(made):
                raise DamagedError(self.blob.start + position - 2, "the lz4 data is corrupt")
            count, start = length(token & _LZ4_LONG) + _LZ4_LEAST_MATCH, len(made) - distance
            # A stretch that is longer than its distance repeats itself.
            made += (made[start : start + count] * -(-count // distance))[:count]
        del made[size:]
        return made


def _inflate(inflater: "zlib._Decompress", source: io.BufferedReader, size: int) -> bytes:
    while not inflater.eof:
        packed = inflater.unconsumed_tail or source.read(_CHUNK)
        if (data := inflater.decompress(packed, size)) or not packed:
            return data
    return b""
