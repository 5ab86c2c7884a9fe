"""An AMDGPU kernel along an axis of estimated cycles, with lines for its branches and waits."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ktui.analysis.timeline.totals import complete
from ktui.formats.blob import Blob
from ktui.formats.elf import Elf
from ktui.hosts.host import Host
from ktui.model.binary import Function
from ktui.model.errors import InputError
from ktui.model.probe import Probe
from ktui.model.task import Task
from ktui.model.timeline import Events, Lane, Site, Timeline
from ktui.storage.decoding import decode_text
from ktui.storage.files import read_text
from ktui.vendors.amd.assembly.source.reader import read_source
from ktui.vendors.amd.assembly.source.records import Source
from ktui.vendors.amd.isa import find_arch
from ktui.vendors.amd.traces.sites import instruction_site, listing_sites, waited_for
from ktui.vendors.features.binary import Binaries, CodeObject
from ktui.vendors.features.static_order import StaticOrder

Kernels = dict[str, Callable[[], Timeline]]

_ELF = b"\x7fELF"
_SLOW_VECTOR = re.compile(r"v_(?:exp|log|rcp|rsq|sqrt|sin|cos)_|v_mul_(?:lo|hi)_[iu]32")
_MATRIX_SHAPE = re.compile(r"_(\d{1,2})x\d+x\d+")
_AMD_MNEMONIC = re.compile(r"(?:[sv]|ds|buffer|global|flat)_")
_REPEATED_LIMIT = 500_000
_NOTES = (
    "Widths are estimates of issue time. Waits, stalls and other waves are left out.",
    "A wait's lines follow the code from top to bottom, and once more round each loop.",
)


class AmdStaticOrder(StaticOrder):
    def kernels(
        self, file: Probe, copy: Path, host: Host, include: Callable[[str], str | None], task: Task
    ) -> Kernels:
        is_text = "\0" not in decode_text(file.head)
        if is_text and not file.head.startswith(_ELF):
            return _source_kernels(
                read_source(read_text(copy), file.path, load=include, task=task), file.name
            )
        objects = list(self._objects(Blob.open(copy), task))
        return {
            function.name + (f" ({code.target})" if len(objects) > 1 else ""): functools.partial(
                _disassembled, code, function, host, task
            )
            for code in objects
            for function in code.kernels or code.functions
        }

    def _objects(self, blob: Blob, task: Task, unpack: bool = True) -> Iterator[CodeObject]:
        binaries = self.vendor.feature(Binaries)
        elf = Elf(blob) if blob.read(0, len(_ELF)) == _ELF else None
        if elf and (code := binaries.read(elf)):
            yield code
        elif unpack and (container := binaries.unpack(blob, elf, task)):
            for member in container.members:
                yield from self._objects(member.load(task), task, unpack=False)


def _disassembled(code: CodeObject, function: Function, host: Host, task: Task) -> Timeline:
    listing = code.with_source_lines(code.disassemble(host, [function], task)[0], task)
    sites = listing_sites(listing)
    row_at = {site.address: row for row, site in enumerate(sites) if not site.heading}
    branches = (found for found in listing.instructions if found.kind == "branch" and found.target in row_at)
    targets = {row_at[found.address]: row_at[found.target] for found in branches}
    return _timeline(function.name, sites, targets, code.target)


def _source_kernels(source: Source, file_name: str) -> Kernels:
    if not any(_AMD_MNEMONIC.match(statement.instruction.mnemonic) for statement in source.statements):
        return {}
    names = (source.functions | source.descriptors.keys()) & source.labels.keys()
    starts = sorted((source.labels[name], name) for name in names) or [(0, file_name)]
    stops = [*(start for start, _ in starts[1:]), len(source.statements)]
    return {
        name: functools.partial(_written, source, name, range(start, stop))
        for (start, name), stop in zip(starts, stops, strict=True)
        if stop > start
    }


def _written(source: Source, name: str, extent: range) -> Timeline:
    labels = {index: label for label, index in source.labels.items()} | {extent.start: name}
    sites: list[Site] = []
    row_of: dict[int, int] = {}
    wanted: dict[int, int | None] = {}
    for index in extent:
        instruction, line, _ = source.statements[index]
        if index in labels:
            sites.append(Site(labels[index], heading=True))
        if not instruction.mnemonic.startswith("."):
            row_of[index] = len(sites)
            sites.append(instruction_site(" ".join(instruction.text.split()), None, f"{source.path}:{line}"))
            if sites[-1].kind == "branch":
                wanted[row_of[index]] = source.labels.get(instruction.text.replace(",", " ").split()[-1])
    targets = {row: row_of[index] for row, index in wanted.items() if index is not None and index in row_of}
    notes = [f"Line {fault.line}: {fault.message}" for fault in source.faults[:5]]
    target = source.target or (
        "gfx1200" if any(site.text.startswith("s_wait_") for site in sites) else "gfx942"
    )
    if not source.target:
        notes.append(f"The file names no target, so the counter rules are those of {target}.")
    return _timeline(name, sites, targets, target, notes, {source.path: source.texts[source.path]})


def _timeline(
    name: str,
    sites: Sequence[Site],
    targets: Mapping[int, int],
    target: str,
    notes: Sequence[str] = (),
    sources: Mapping[str, str] | None = None,
) -> Timeline:
    """`targets` gives the row that each branch's row jumps to."""
    arch = find_arch(target)
    rows = [row for row, site in enumerate(sites) if not site.heading]
    if not rows:
        raise InputError(f"{name} has no instructions.")
    event_of = {row: event for event, row in enumerate(rows)}
    walk: list[int] = []
    for event, row in enumerate(rows):
        walk.append(row)
        if targets.get(row, row + 1) <= row and len(walk) < len(rows) + _REPEATED_LIMIT:
            walk += rows[event_of[targets[row]] : event + 1]
    waits = {
        (walk[wait], walk[at]) for wait, loads in waited_for(sites, walk, arch.name).items() for at in loads
    }
    links = sorted((event_of[a], event_of[b]) for a, b in waits | set(targets.items()))
    widths = np.array([_issue_cycles(sites[row], arch.default_wave_size) for row in rows], np.int64)
    timeline = Timeline(
        name,
        f"Static order, {arch.name}",
        "estimated",
        vendor="amd",
        arch=arch.name,
        end=int(widths.sum()),
        lanes=(Lane("in order", "", 0, len(rows)),),
        sites=tuple(sites),
        is_program=True,
        events=Events(widths.cumsum() - widths, widths, np.zeros_like(widths), np.array(rows, np.int32)),
        links=np.array(links, np.int64).reshape(-1, 2),
        notes=(*_NOTES, *notes),
        sources=sources or {},
    )
    return complete(timeline)


def _issue_cycles(site: Site, wave_size: int) -> int:
    """A wave of 64 issues every fourth cycle. A matrix instruction takes about a cycle for each row."""
    beat = 4 if wave_size == 64 else 1
    if site.kind == "tensor":
        return max(8, int(shape[1])) if (shape := _MATRIX_SHAPE.search(site.text)) else 16
    if site.text.startswith("s_nop ") and site.text[6:8].isdecimal():
        return beat * (int(site.text[6:8]) + 1)
    return beat * (
        4 if site.pipe == "VMEM" or _SLOW_VECTOR.match(site.text) else 2 if site.kind == "lds" else 1
    )


FEATURE = AmdStaticOrder
