"""Reads a file that the command line names, and disassembles its first screen, while the interface loads."""

import contextlib
import threading
from dataclasses import replace
from weakref import WeakKeyDictionary

from ktui.model.location import Location
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.binary.files import open_binary
from ktui.workbench.binary.listings import disassemble, opening
from ktui.workbench.binary.opened import Opened
from ktui.workbench.binary.sources import Sourced
from ktui.workbench.files.watching import Stamps, take_stamps

_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 0.1
"""For the listing. Past that, the rest of the object is better shown without it."""


class _Reading(threading.Thread):
    def __init__(self, bench: Bench, location: Location) -> None:
        super().__init__(name="ktui read ahead", daemon=True)
        self.found: tuple[Opened, Stamps] | None = None
        self.file_read = threading.Event()
        self._bench = bench
        self._location = location

    def run(self) -> None:
        # Whoever asks for the file meets the same fault again, and can report it.
        with contextlib.suppress(Exception):
            opened, stamps = self.found = _read(self._bench, self._location, None, Task())
            self.file_read.set()
            if (function := opened.first(None)) and function.size:
                start = opening(self._bench, opened.subject, function, Task())
                listing = start or next(disassemble(self._bench, opened.subject, [function]))
                self.found = replace(opened, start=Sourced(listing, partial=bool(start))), stamps
        self.file_read.set()


_readings: "WeakKeyDictionary[Bench, dict[Location, _Reading]]" = WeakKeyDictionary()


def read_ahead(bench: Bench, location: Location) -> None:
    reading = _readings.setdefault(bench, {})[location] = _Reading(bench, location)
    reading.start()


def open_object(bench: Bench, location: Location, index: int | None, task: Task) -> tuple[Opened, Stamps]:
    """The stamps are from before it was read. Without an `index`, the member that is most likely wanted."""
    if index is None and (reading := _readings.get(bench, {}).pop(location, None)):
        while not reading.file_read.wait(_POLL_SECONDS):
            task.check()
        reading.join(_PATIENCE_SECONDS)
        if reading.found:
            return reading.found
    return _read(bench, location, index, task)


def _read(bench: Bench, location: Location, index: int | None, task: Task) -> tuple[Opened, Stamps]:
    stamps = take_stamps(bench, location.host, [location.path])
    return Opened.read(open_binary(bench, location, task), index, task), stamps
