"""Compressed reports are read from an unpacked copy in the cache."""

import contextlib
import hashlib
import os
import shutil
from pathlib import Path
from typing import IO, NamedTuple

from ktui.formats.compression import inner_name, unpack
from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.model.text import format_bytes
from ktui.storage.folders import cache_folder
from ktui.workbench.bench import Bench
from ktui.worker.jobs.files import stamp
from ktui.worker.jobs.renaming import temporary_beside

SIZE_LIMIT = 16 * 2**30
_CACHE_BYTES = 2 * 2**30
_CUT_MARK = ".cut"


class Unpacked(NamedTuple):
    path: Path
    whole: bool


def unpacked(bench: Bench, location: Location, task: Task) -> Unpacked:
    """What survives of a cut-off or damaged file is kept."""
    packed, cache = bench.fetch(location, task), cache_folder("reports")
    folder = cache / hashlib.sha256(repr([str(packed), stamp(str(packed))]).encode()).hexdigest()[:32]
    name = inner_name(location.name)
    if not (folder / name).exists():
        # Renamed once complete, so that a kill leaves nothing that passes for the report.
        partial = Path(temporary_beside(folder))
        try:
            partial.mkdir()
            with packed.open("rb") as source, (partial / name).open("wb") as target:
                if not _copy(location, source, target, task):
                    (partial / _CUT_MARK).touch()
            partial.rename(folder)
        except OSError as error:
            if not (folder / name).exists():
                raise InputError(f"Cannot unpack {location} into {cache}: {error.strerror}.") from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.utime(folder)
        _evict(cache, folder)
    return Unpacked(folder / name, not (folder / _CUT_MARK).exists())


def _copy(location: Location, source: IO[bytes], target: IO[bytes], task: Task) -> bool:
    task.report(f"Unpacking {location.name}")
    try:
        for chunk in unpack(source):
            task.check()
            if target.tell() + len(chunk) > SIZE_LIMIT:
                raise InputError(f"{location} unpacks to more than the limit of {format_bytes(SIZE_LIMIT)}.")
            target.write(chunk)
    except EOFError:
        if not target.tell():
            raise InputError(
                f"{location} is truncated or damaged: nothing unpacks.", "Copy it again."
            ) from None
        return False
    return True


def _evict(cache: Path, kept: Path) -> None:
    used = 0
    for folder in sorted(cache.iterdir(), key=lambda folder: -folder.stat().st_mtime):
        if folder != kept:
            used += sum(file.stat().st_size for file in folder.iterdir())
            if used > _CACHE_BYTES:
                shutil.rmtree(folder)
