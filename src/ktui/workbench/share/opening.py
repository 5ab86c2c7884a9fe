"""Reads a `.ktui` file. Nothing in it is run, and its files go only to the cache."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec

from ktui.model.errors import InputError
from ktui.model.kernel import Build
from ktui.model.location import LOCAL, Location
from ktui.model.script import Script
from ktui.model.share import OpenPart, OpenShare, Part
from ktui.model.task import Task
from ktui.model.tuning import Sweep
from ktui.storage.files import read_bytes, write_file
from ktui.storage.folders import cache_folder
from ktui.workbench.bench import Bench
from ktui.workbench.share import archive
from ktui.workbench.share.listing import saving_date
from ktui.workbench.share.parts import plain_name, record_title, relative_names

T = TypeVar("T")

KEPT_SHARES = 16
"""How many stay unpacked in the cache."""
_OPENED_FROM = "Opened from "


def open_share(bench: Bench, location: Location, task: Task | None = None) -> OpenShare:
    task = task or Task()
    copy = bench.fetch(location, task)
    data = read_bytes(copy, archive.SIZE_LIMIT)
    share = archive.decode(data, str(location), task)
    folder = _folder_for(data)
    opened = []
    for number, part in enumerate(share.parts, 1):
        content: Build | Sweep | Location
        if part.kind == "build":
            note = f"{_OPENED_FROM}{location.name}, saved {saving_date(share)}."
            content = _disarmed(_record(part, Build, location), copy.absolute() / record_title(part), note)
        elif part.kind == "sweep":
            content = _record(part, Sweep, location)
        else:
            _write_missing(folder / str(number), part.files)
            content = Location(str(folder / str(number) / part.name))
        opened.append(OpenPart(part, content))
    _evict(folder)
    return OpenShare(location, share, tuple(opened))


def part_file(part: OpenPart, within: Location) -> Location:
    """In the cache. That of a build is its first binary."""
    content = part.content
    if isinstance(content, Location):
        return content
    kernels = content.kernels if isinstance(content, Build) else ()
    kernel = next((one for one in kernels if one.binary), None)
    if kernel is None or kernel.binary is None:
        raise InputError(f"The {part.part.kind} in {within} has no binary.")
    folder = _folder_for(kernel.binary.data)
    name = plain_name(kernel.name + kernel.binary.suffix)
    _write_missing(folder, {name: kernel.binary.data})
    _evict(folder)
    return Location(str(folder / name))


def extract_share(opened: OpenShare, folder: Path) -> list[Path]:
    """Writes its files, and each build's sources, generated code and binaries, into a new or empty folder."""
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} already exists.", "Name a new or empty folder.")
    written = []
    for number, one in enumerate(opened.parts, 1):
        files = one.part.files
        if isinstance(one.content, Build):
            files = _build_files(_record(one.part, Build, opened.location))
        elif isinstance(one.content, Sweep):
            from ktui.workbench.tuning.records import sweep_record

            files = {"sweep.json": msgspec.json.format(msgspec.json.encode(sweep_record(one.content)))}
        place = folder / f"{number}-{one.part.kind}"
        _write_missing(place, files)
        written += [place / name for name in files]
    return written


def _folder_for(data: bytes) -> Path:
    return cache_folder("shared") / hashlib.sha256(data).hexdigest()[:16]


def _record(part: Part, kind: type[T], location: Location) -> T:
    try:
        return msgspec.msgpack.decode(part.files[part.name], type=kind)
    except (KeyError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"The {part.kind} in {location} is damaged: {error}.", "Save it again.") from error


def _disarmed(build: Build, nowhere: Path, note: str) -> Build:
    """No key that runs the open script may reach a file, host or program that the saved build names.

    `nowhere` lies below the `.ktui` file itself, so it cannot exist.
    """
    saved, path = build.script, str(nowhere)
    script = Script(Location(path), LOCAL, saved.args, saved.target, saved.overrides)
    kernels = tuple(
        replace(kernel, extras={key: value for key, value in kernel.extras.items() if key != "print_log"})
        for kernel in build.kernels
    )
    sources, error = dict(build.sources), build.error
    if sources and not any(kernel.file in sources and (kernel.source or kernel.error) for kernel in kernels):
        # With no kernel to name a file, the script is looked up by its location.
        own = saved.location.path if saved.location.path in sources else next(iter(sources))
        sources = {path: sources.pop(own), **sources}
        error = replace(error, file=path) if error and error.file == own else error
    notes = (note, *(old for old in build.notes if not old.startswith(_OPENED_FROM)))
    python = " on ".join(filter(None, (build.python, build.host)))
    return replace(
        build,
        script=script,
        kernels=kernels,
        sources=sources,
        error=error,
        notes=notes,
        python=python,
        host="",
    )


def _build_files(build: Build) -> dict[str, bytes]:
    """Sources keep their places relative to each other, so that the script's imports work."""
    files = {name: build.sources[path].encode() for path, name in relative_names(build.sources).items()}
    for kernel in build.kernels:
        stem = f"{kernel.index}-{kernel.name}"
        if kernel.source:
            files[f"built/{plain_name(f'{stem}.cpp')}"] = kernel.source.text.encode()
        if kernel.binary:
            files[f"built/{plain_name(stem + kernel.binary.suffix)}"] = kernel.binary.data
    return files


def _write_missing(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        path = folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                write_file(path, data)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _evict(newest: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(newest)
        for folder in sorted(newest.parent.iterdir(), key=lambda one: -one.stat().st_mtime)[KEPT_SHARES:]:
            shutil.rmtree(folder, ignore_errors=True)
