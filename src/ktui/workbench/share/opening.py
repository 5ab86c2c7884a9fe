"""Reads a `.ktui` file. Nothing in it is run, and its files go only to the cache."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import cast

import msgspec

from ktui.model.errors import InputError
from ktui.model.kernel import Build
from ktui.model.location import Location
from ktui.model.share import OpenPart, OpenShare
from ktui.model.task import Task
from ktui.model.tuning import Sweep
from ktui.storage.files import read_bytes, write_file
from ktui.storage.folders import cache_folder
from ktui.workbench.bench import Bench
from ktui.workbench.share import archive
from ktui.workbench.share.listing import saving_date
from ktui.workbench.share.parts import plain_name, record_title
from ktui.workbench.share.records import build_files, disarmed, read_record

KEPT_SHARES = 16
"""How many stay unpacked in the cache."""


def open_share(bench: Bench, location: Location, task: Task | None = None) -> OpenShare:
    task = task or Task()
    copy = bench.fetch(location, task)
    data = read_bytes(copy, archive.SIZE_LIMIT)
    share = archive.decode(data, str(location), task)
    folder = _folder_for(data)
    opened = []
    for number, part in enumerate(share.parts, 1):
        content: Build | Sweep | Location
        if part.kind in ("build", "sweep"):
            content = read_record(part, location)
        else:
            _write_missing(folder / str(number), part.files)
            content = Location(str(folder / str(number) / part.name))
        if isinstance(content, Build):
            origin = f"{location.name}, saved {saving_date(share)}"
            content = disarmed(content, copy.absolute() / record_title(part), origin)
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
            # As it was saved, with the script in its own place among its modules.
            files = build_files(cast(Build, read_record(one.part, opened.location)))
        elif isinstance(one.content, Sweep):
            from ktui.workbench.tuning.records import sweep_record

            files = {"sweep.json": msgspec.json.format(msgspec.json.encode(sweep_record(one.content)))}
        place = folder / f"{number}-{one.part.kind}"
        _write_missing(place, files)
        written += [place / name for name in files]
    return written


def _folder_for(data: bytes) -> Path:
    return cache_folder("shared") / hashlib.sha256(data).hexdigest()[:16]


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
