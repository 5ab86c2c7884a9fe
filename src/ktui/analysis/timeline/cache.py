"""Keeps loaded timelines in files that reopen by mapping, with no parsing."""

import contextlib
import hashlib
import marshal
import mmap
import os
import struct
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from ktui import __version__
from ktui.model.timeline import Array, Timeline
from ktui.storage.folders import cache_folder
from ktui.worker.jobs.renaming import replacing

SIZE_LIMIT = 4 * 2**30
_MAGIC = b"ktuiTL06"
_TRAILER = struct.Struct("<Q8s")
_ALIGNMENT = 64
_COPIED_ITEMS = 2**22
_WITHOUT_REFERENCES = 2
"""The last version of `marshal` in which equal values give equal bytes. It is quicker than `repr`."""

_writer = ThreadPoolExecutor(1, "ktui timeline cache")
_writes: dict[Path, Future[None]] = {}


def cached(identity: object, read: Callable[[], Timeline]) -> Timeline:
    """What `read` gave the last time for the same `identity`. Nobody waits for the writing."""
    key = hashlib.sha256(marshal.dumps([__version__, identity], _WITHOUT_REFERENCES))
    path = cache_folder("timelines") / key.hexdigest()[:32]
    if writing := _writes.get(path):
        writing.result()
    with contextlib.suppress(OSError, ValueError, TypeError, struct.error, msgspec.DecodeError):
        return _load(path)
    timeline = read()
    _writes[path] = _writer.submit(_store, path, timeline)
    return timeline


def finish_writing() -> None:
    _writer.submit(_writes.clear).result()


def _load(path: Path) -> Timeline:
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    header, magic = _TRAILER.unpack(data[-_TRAILER.size :])
    if magic != _MAGIC:
        raise ValueError("not a cached timeline")

    def array(_: type, place: Any) -> Array:
        dtype, shape, offset = place
        return np.ndarray(shape, dtype, data, offset)

    os.utime(path)
    return msgspec.msgpack.decode(data[header : -_TRAILER.size], type=Timeline, dec_hook=array)


def _store(path: Path, timeline: Timeline) -> None:
    with contextlib.suppress(OSError, OverflowError, UnicodeError):
        with replacing(path) as file:

            def place(array: Array) -> tuple[str, tuple[int, ...], int]:
                offset = file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
                _write(file, array)
                return array.dtype.str, array.shape, offset

            header = msgspec.msgpack.encode(timeline, enc_hook=place)
            file.write(header + _TRAILER.pack(file.tell(), _MAGIC))
        _evict(path.parent)


def _write(file: IO[bytes], array: Array) -> None:
    """The pages of an array that is mapped from a file are let go as they are copied."""
    mapping = getattr(array.base, "obj", None)
    if not isinstance(mapping, mmap.mmap):
        file.write(np.ascontiguousarray(array).data)
        return
    for start in range(0, len(array), _COPIED_ITEMS):
        file.write(array[start : start + _COPIED_ITEMS].data)
        mapping.madvise(mmap.MADV_DONTNEED)


def _evict(folder: Path) -> None:
    used = 0
    for position, file in enumerate(sorted(folder.iterdir(), key=lambda file: -file.stat().st_mtime)):
        used += file.stat().st_size
        if position and used > SIZE_LIMIT:
            file.unlink()
