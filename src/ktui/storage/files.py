"""Reading text as people save it, and writing so that a kill loses nothing."""

from pathlib import Path

from ktui.model.errors import InputError
from ktui.model.text import format_bytes
from ktui.storage.decoding import decode_text
from ktui.worker.jobs.files import replace_file

TEXT_LIMIT = 256 * 2**20


def read_bytes(path: Path, limit: int = TEXT_LIMIT) -> bytes:
    try:
        if not path.is_file() and path.exists():
            raise InputError(f"{path} is not a regular file.")
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than the limit of {format_bytes(limit)}.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path, limit: int = TEXT_LIMIT) -> str:
    return decode_text(read_bytes(path, limit))


def write_file(path: Path, content: str | bytes, *, overwrite: bool = True) -> None:
    """Writes by rename. For a user's path, pass `overwrite` only if they asked for it."""
    if not overwrite and path.exists():
        raise InputError(f"{path} already exists.", "Choose another name, or pass --force.")
    try:
        replace_file(str(path), content.encode(errors="replace") if isinstance(content, str) else content)
    except OSError as error:
        reason = error.strerror if path.parent.exists() else f"there is no folder {path.parent}"
        raise InputError(f"Cannot write {path}: {reason}.") from error
