"""Reads the log of what a kernel printed."""

import itertools
import os
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np

from ktui.analysis.correctness.prints import PrintCollector
from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.prints import Prints
from ktui.model.task import Task
from ktui.model.text import format_bytes
from ktui.model.tuning import digest
from ktui.storage.decoding import encoding_of
from ktui.storage.files import read_text, write_file
from ktui.storage.folders import cache_folder
from ktui.workbench.bench import Bench
from ktui.workbench.files.kinds.prints import print_formats

LOG_LIMIT = 4 * 2**30
_LONGEST_LINE = 2**22
_SHOWN_BYTES = 20_000
_BATCH_LINES = 4096
_CHUNK_BYTES = 2**22


def read_prints(bench: Bench, log: Location, task: Task | None = None) -> Prints:
    task = task or Task()
    collector = PrintCollector()
    collector.readers = [reader.reader(collector) for reader in print_formats()]
    try:
        path = _as_utf8(bench.fetch(log, task))
        size, done = path.stat().st_size, 0
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            lines = (line.rstrip("\n") for line in iter(lambda: file.readline(_LONGEST_LINE), ""))
            while batch := list(itertools.islice(lines, _BATCH_LINES)):
                task.check()
                done += sum(map(len, batch))
                task.report("Reading prints", min(1.0, done / max(size, 1)))
                collector.feed(batch)
    except OSError as error:
        raise InputError(f"Cannot read {log}: {error.strerror}.") from error
    return replace(collector.finish(), log=path)


class LogFile:
    """Any line of a log, without holding the log in memory."""

    def __init__(self, path: Path, task: Task) -> None:
        try:
            self._descriptor = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        weakref.finalize(self, os.close, self._descriptor)
        starts, size = [np.zeros(1, np.int64)], 0
        while chunk := os.read(self._descriptor, _CHUNK_BYTES):
            task.check()
            starts.append(np.flatnonzero(np.frombuffer(chunk, np.uint8) == ord("\n")) + size + 1)
            size += len(chunk)
        found = np.concatenate(starts)
        self._starts = found if found[-1] == size else np.append(found, size)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def line(self, row: int) -> str:
        start, end = map(int, self._starts[row : row + 2])
        data = os.pread(self._descriptor, min(end - start, _SHOWN_BYTES), start)
        return data.decode("utf-8-sig", "replace").rstrip("\r\n")


def _as_utf8(path: Path) -> Path:
    if not path.is_file() and path.exists():
        raise InputError(f"{path} is not a regular file.")
    if path.stat().st_size > LOG_LIMIT:
        raise InputError(f"{path} is larger than the limit of {format_bytes(LOG_LIMIT)}.")
    with open(path, "rb") as file:
        if encoding_of(file.read(65536)).startswith("utf-8"):
            return path
    copy = cache_folder("prints") / f"{digest(str(path))}.log"
    write_file(copy, read_text(path))
    return copy
