"""Bytes that may be too many to hold."""

import io
import os
import stat
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ktui.model.errors import InputError
from ktui.model.task import Task

_HELD_BYTES = 32 * 2**20
_CHUNK = 2**20


class Blob:
    """A window on a file or a buffer. Large files are read, not mapped: a map faults if its file shrinks."""

    def __init__(self, read: Callable[[int, int], bytes], size: int, start: int = 0) -> None:
        self._read = read
        self.size = size
        self.start = start
        """Where the window begins in its file or buffer."""

    @classmethod
    def of(cls, data: bytes) -> "Blob":
        return cls(lambda offset, size: data[offset : offset + size], len(data))

    @classmethod
    def open(cls, path: Path) -> "Blob":
        """A small file is read at once, so that it stays as it was if it is rebuilt."""
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise InputError(f"{path} is not a regular file.")
            if status.st_size <= _HELD_BYTES:
                return cls.of(path.read_bytes())
            descriptor = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error

        def read(offset: int, size: int) -> bytes:
            try:
                return os.pread(descriptor, size, offset).ljust(size, b"\0")
            except OSError as error:
                raise InputError(f"Cannot read {path} at offset {offset:#x}: {error.strerror}.") from error

        weakref.finalize(read, os.close, descriptor)
        return cls(read, status.st_size)

    def available(self, offset: int, size: int) -> int:
        """Returns how many of these bytes exist."""
        return max(0, min(size, self.size - offset)) if offset >= 0 else 0

    def read(self, offset: int, size: int) -> bytes:
        """Returns fewer bytes than asked for at the end."""
        size = self.available(offset, size)
        return self._read(self.start + offset, size) if size else b""

    def part(self, offset: int, size: int) -> "Blob":
        return Blob(self._read, self.available(offset, size), self.start + offset)

    def stream(self) -> io.BufferedReader:
        """Returns a stream, for a library that wants a file."""
        return io.BufferedReader(_Stream(self))

    def find(self, needle: bytes, start: int, task: Task, *, ignore_case: bool = False) -> int | None:
        """Returns the first match at or after `start`."""
        for offset in range(start, self.size, _CHUNK):
            task.check()
            if (found := self._chunk(offset, _CHUNK, needle, ignore_case).find(needle)) >= 0:
                return offset + found
        return None

    def find_back(self, needle: bytes, before: int, task: Task, *, ignore_case: bool = False) -> int | None:
        """Returns the last match that starts before `before`."""
        for end in range(before, 0, -_CHUNK):
            task.check()
            offset = max(0, end - _CHUNK)
            if (found := self._chunk(offset, end - offset, needle, ignore_case).rfind(needle)) >= 0:
                return offset + found
        return None

    def skip_zeros(self, offset: int, task: Task) -> int | None:
        """Returns the first byte from `offset` on that is no padding."""
        size = 64
        while chunk := self.read(offset, size):
            task.check()
            if rest := chunk.lstrip(b"\0"):
                return offset + len(chunk) - len(rest)
            offset, size = offset + len(chunk), min(16 * size, _CHUNK)
        return None

    def _chunk(self, offset: int, size: int, needle: bytes, lower: bool) -> bytes:
        chunk = self.read(offset, size + len(needle) - 1)
        return chunk.lower() if lower else chunk


class _Stream(io.RawIOBase):
    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._blob.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._blob.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
