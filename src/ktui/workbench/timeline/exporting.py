"""Writes a timeline in Chrome format."""

import gzip
import os
from pathlib import Path

from ktui.analysis.timeline.chrome_export import chrome_chunks
from ktui.model.errors import InputError
from ktui.model.task import Task
from ktui.model.timeline import Timeline
from ktui.worker.jobs.renaming import replacing


def export_trace(
    timeline: Timeline, path: Path, *, overwrite: bool = False, task: Task | None = None
) -> None:
    """To this machine, where Perfetto's browser is. A name that ends in `.gz` is compressed."""
    if not timeline.lanes:
        raise InputError(f"{timeline.name} has counts and no times, so there is no timeline to export.")
    if not overwrite and os.path.lexists(path):
        raise InputError(f"{path} already exists.", "Choose another name, or pass --force.")
    try:
        # In pieces, because the text of a long trace is many times the size of its arrays.
        with replacing(path) as plain:
            packed = path.suffix.lower() == ".gz"
            with gzip.GzipFile("", "wb", 6, plain, mtime=0) if packed else plain as file:
                for chunk in chrome_chunks(timeline, task or Task()):
                    file.write(chunk)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
