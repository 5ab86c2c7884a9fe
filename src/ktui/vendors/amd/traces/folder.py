"""The files of a folder that rocprofv3 decoded."""

import contextlib
import functools
import json
import os
import posixpath
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from ktui.model.errors import InputError
from ktui.model.location import LOCAL
from ktui.model.timeline import Array
from ktui.storage.files import read_bytes
from ktui.vendors.amd.traces.file_names import INDEX
from ktui.vendors.features.traces import TraceRequest
from ktui.worker.jobs.files import stamps

T = TypeVar("T")

FILE_LIMIT = 2**30
UNREADABLE = (
    InputError,
    OSError,
    ValueError,
    TypeError,
    LookupError,
    RuntimeError,
    AttributeError,
    OverflowError,
)
"""What reading JSON of the wrong shape raises."""

_ABSENT = (0, 0, 0)


class Folder:
    """Reads only the files that the folder has, whatever names its index holds.

    There may be thousands of small ones, so what is done for each avoids `Path` and file objects.
    """

    def __init__(self, request: TraceRequest) -> None:
        self._request, self._part = request, request.part

    @functools.cached_property
    def names(self) -> dict[str, str]:
        """By their lower case."""
        return {name.lower(): name for name in self._part.files}

    @functools.cached_property
    def _root(self) -> str:
        return str(self._request.fetch(self._part.folder, [self.names.get(INDEX, INDEX)]))

    @functools.cached_property
    def _stamps(self) -> dict[str, tuple[int, int, int]]:
        stamps = dict.fromkeys(self._part.files, _ABSENT)
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
            folder = os.open(self._part.folder if self._is_local else self._root, os.O_RDONLY)
            opened.callback(os.close, folder)
            for name in stamps:
                try:
                    status = os.stat(name, dir_fd=folder)
                except OSError:
                    continue
                if stat.S_ISREG(status.st_mode) and status.st_size <= FILE_LIMIT:
                    stamps[name] = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return stamps

    @property
    def _is_local(self) -> bool:
        return self._request.host.name == LOCAL

    def identity(self) -> object:
        """Changes whenever one of its files does. None of them is fetched for it."""
        if self._is_local:
            return self._part.folder, self._stamps
        host, paths = self._request.host, [posixpath.join(self._part.folder, f) for f in self._part.files]
        return (
            host.name,
            paths,
            host.call(stamps(paths), task=self._request.task),
        )

    def fetch(self, names: Iterable[str]) -> None:
        if not self._is_local:
            self._request.fetch(self._part.folder, [self.names[n.lower()] for n in names if n in self])

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.names

    def path(self, name: str) -> Path:
        if name not in self:
            raise InputError(f"{name} is missing from {self._part.folder}.")
        return Path(self._root, self.names[name.lower()])

    def size(self, name: str) -> int:
        """0 for one that cannot be read. Ask only once all are fetched."""
        return self._stamps.get(self.names.get(name.lower(), ""), _ABSENT)[0]

    def read(self, name: str) -> bytes:
        """A JSON object as UTF-8, or nothing."""
        name = self.names.get(name.lower(), "")
        if not (size := self._stamps.get(name, _ABSENT)[0]):
            return b""
        file = os.open(f"{self._root}/{name}", os.O_RDONLY)
        try:
            data = os.read(file, size)
        finally:
            os.close(file)
        return _as_utf8(data)

    def decode(self, name: str, shape: type[T]) -> T:
        data = read_bytes(self.path(name), FILE_LIMIT)
        try:
            return msgspec.json.decode(_as_utf8(data), type=shape)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.path(name)} cannot be read: {error}.") from error


def _as_utf8(data: bytes) -> bytes:
    """JSON's first bytes tell its encoding, so a wave file of many megabytes is not read to find it."""
    encoding = json.detect_encoding(data)
    return data if encoding == "utf-8" else data.decode(encoding, errors="replace").encode()


def table(records: Any, columns: int) -> Array:
    """Rows of integers that simdjson parsed, with no Python object for any. Newer writers add columns."""
    if not records:
        return np.zeros((0, columns), np.int64)
    rows = np.frombuffer(records.as_buffer(of_type="i"), np.int64).reshape(len(records), -1)
    if rows.shape[1] < columns:
        raise ValueError("too few columns")
    return rows[:, :columns]
