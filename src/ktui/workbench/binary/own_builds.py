"""Remembers what ktui has assembled, so that a later build replaces that and nothing else."""

import contextlib
import hashlib
import os
from pathlib import Path

from ktui.model.errors import InputError
from ktui.model.location import LOCAL, Location
from ktui.storage.files import read_bytes, write_file
from ktui.storage.folders import state_folder
from ktui.workbench.bench import Bench

_FOLDER = "assembled-1"


def note_build(bench: Bench, output: Location, data: bytes) -> None:
    """If this cannot be stored, the next build only has to ask."""
    with contextlib.suppress(InputError, OSError):
        record = _record_of(bench, output)
        record.parent.mkdir(exist_ok=True)
        write_file(record, hashlib.sha256(data).hexdigest())


def is_own_build(bench: Bench, output: Location) -> bool:
    """Whether the file holds, byte for byte, what ktui last assembled to this very place."""
    try:
        digest = read_bytes(_record_of(bench, output))
        return digest == hashlib.sha256(read_bytes(bench.fetch(output))).hexdigest().encode()
    except InputError:
        return False


def _record_of(bench: Bench, output: Location) -> Path:
    is_local = output.host == LOCAL
    path = (
        os.path.realpath(bench.fetch(output)) if is_local else bench.host(output.host).absolute(output.path)
    )
    return state_folder() / _FOLDER / hashlib.sha256(os.fsencode(f"{output.host}:{path}")).hexdigest()
