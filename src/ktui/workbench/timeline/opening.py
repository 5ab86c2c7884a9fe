"""Finds the traces at a path, and reads one of them."""

import functools
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ktui.analysis.timeline import chrome_export, chrome_file, chrome_reader, dialects
from ktui.analysis.timeline.cache import cached
from ktui.model.errors import InputError
from ktui.model.location import LOCAL, Location
from ktui.model.probe import Probe
from ktui.model.task import Task
from ktui.model.timeline import Timeline
from ktui.storage.files import read_text
from ktui.vendors.features.static_order import StaticOrder
from ktui.vendors.features.traces import TraceOptions, TracePart, TraceRequest, Traces
from ktui.vendors.registry import features
from ktui.workbench.bench import Bench
from ktui.workbench.files.kinds import probe, report
from ktui.workbench.files.kinds.trace import chrome_files, is_chrome
from ktui.workbench.reports.loading import load_activity
from ktui.worker.jobs.files import stamp

FILE_LIMIT = 500_000
DEPTH_LIMIT = 5
_CACHE_ABOVE_BYTES = 2**17
_NAMED_PARTS = 8

Readers = Mapping[str, Callable[[], Timeline]]


@dataclass(frozen=True)
class OpenTrace:
    location: Location
    timeline: Timeline
    part: str
    parts: tuple[str, ...]
    """Every dispatch, trace file or kernel at the location."""


def open_trace(
    bench: Bench,
    location: Location,
    *,
    part: str | None = None,
    options: TraceOptions | None = None,
    task: Task | None = None,
    on_outline: Callable[[Timeline], object] = lambda _: None,
) -> OpenTrace:
    """Takes a trace, a folder that holds traces, or assembly or a binary to show in static order.

    `part` is one of `OpenTrace.parts`, or a piece of its name; by default the first.
    `on_outline` gets the lanes of a long trace before its events are read.
    """
    finder = _Finder(bench, location.host, options or TraceOptions(), task or Task(), on_outline)
    found = probe(bench, location, FILE_LIMIT, DEPTH_LIMIT)
    readers = finder.in_folder(found) if found.is_folder else finder.in_file(found)
    if not readers and (activity := load_activity(bench, location, finder.task)):
        readers = {found.name: lambda: activity.timeline(found.name)}
    if not readers:
        explained = (reader.explain_absence(found) for reader in features(Traces))
        raise next(filter(None, explained), None) or InputError(
            f"There is no trace in {location}.",
            "ktui reads the traces of rocprofv3 and nsys, raw .att, Chrome-format JSON, and AMD "
            ".s and .co files.",
        )
    chosen = _choose(list(readers), part)
    return OpenTrace(Location(found.path, location.host), readers[chosen](), chosen, tuple(readers))


def _choose(parts: list[str], wanted: str | None) -> str:
    if wanted is None or wanted in parts:
        return wanted or parts[0]
    matching = [part for part in parts if part.endswith(f"_{wanted}")] or [
        part for part in parts if wanted in part
    ]
    if not matching:
        listed = ", ".join(parts[:_NAMED_PARTS]) + (", …" if len(parts) > _NAMED_PARTS else "")
        raise InputError(f"No dispatch or kernel matches {wanted!r}.", f"There are: {listed}")
    return matching[0]


@dataclass(frozen=True)
class _Finder:
    bench: Bench
    host: str
    options: TraceOptions
    task: Task
    on_outline: Callable[[Timeline], object]

    def in_folder(self, folder: Probe) -> Readers:
        """Those that have waves come first, in the order of their numbers."""
        found = [(part, functools.partial(self._read, reader, part)) for reader, part in _parts(folder)]
        for entry in chrome_files(folder):
            read = functools.partial(self._read_chrome, posixpath.join(folder.path, entry))
            found.append((TracePart(entry, folder.path, (entry,)), read))

        def order(part: TracePart) -> tuple[object, ...]:
            words = [word.zfill(20) if word.isdigit() else word for word in re.split(r"(\d+)", part.label)]
            return part.empty, part.label.count("/"), words

        return {part.label: read for part, read in sorted(found, key=lambda pair: order(pair[0]))}

    def in_file(self, file: Probe) -> Readers:
        if is_chrome(file):
            return {file.name: functools.partial(self._read_chrome, file.path)}
        claimed = any(reader.claims(file) for reader in features(Traces))
        if not claimed and (kernels := self._static(file)):
            return kernels
        parent = Location(posixpath.dirname(file.path), self.host)
        near = probe(self.bench, parent, FILE_LIMIT, 2 if claimed else 1)
        owners = {
            part.label: functools.partial(self._read, r, part)
            for r, part in _parts(near)
            if file.name in part.files and part.folder == near.path
        }
        if owners or claimed:
            # A raw buffer or a summary stands for the decoded folder beside it.
            beside = self.in_folder(near)
            number = re.findall(r"\d+", file.name)[-1:]
            return owners or dict(
                sorted(beside.items(), key=lambda item: re.findall(r"\d+", item[0])[-1:] != number)
            )
        if file.name.lower().endswith((".json", ".json.gz")):
            return {file.name: functools.partial(self._read_chrome, file.path)}
        return {}

    def _read(self, reader: Traces, part: TracePart) -> Timeline:
        request = TraceRequest(
            part,
            self.bench.host(self.host),
            lambda folder, files: self.bench.fetch_files(Location(folder, self.host), files, self.task),
            self.options,
            self.on_outline,
            self.task,
            self.bench.host(LOCAL),
        )
        return reader.read(request)

    def _read_chrome(self, path: str) -> Timeline:
        copy, name = self.bench.fetch(Location(path, self.host), self.task), posixpath.basename(path)

        def read() -> Timeline:
            file = chrome_file.read(name, copy, self.task)
            if file.ktui:
                return chrome_export.restore(name, file)
            dialect = next(filter(None, (reader.dialect(file) for reader in features(Traces))), None)
            return chrome_reader.read_chrome(name, file, dialect or dialects.common_dialect(file), self.task)

        is_long = copy.is_file() and copy.stat().st_size > _CACHE_ABOVE_BYTES
        return cached([name, str(copy), stamp(str(copy))], read) if is_long else read()

    def _static(self, file: Probe) -> Readers:
        def include(path: str) -> str | None:
            try:
                return read_text(self.bench.fetch(Location(path, self.host), self.task))
            except InputError:
                return None

        if file.suffix in (".json", ".gz", ".csv", ".py") or report.recognises(file):
            return {}
        copy, host = self.bench.fetch(Location(file.path, self.host), self.task), self.bench.host(self.host)
        found = (reader.kernels(file, copy, host, include, self.task) for reader in features(StaticOrder))
        return next(filter(None, found), {})


def _parts(folder: Probe) -> list[tuple[Traces, TracePart]]:
    return [(reader, part) for reader in features(Traces) for part in reader.find(folder)]
