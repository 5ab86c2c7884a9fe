"""Reading text as people save it, and writing so that a kill loses nothing."""

import codecs
from pathlib import Path

from ktui.model.errors import InputError
from ktui.model.text import format_bytes
from ktui.worker.files import replace_file

TEXT_LIMIT = 256 * 2**20

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def detect_encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:256]
    if head[1::2].count(0) > len(head) // 4 and 0 not in head[0::2]:
        return "utf-16-le"
    if head[0::2].count(0) > len(head) // 4 and 0 not in head[1::2]:
        return "utf-16-be"
    for encoding in ("utf-8", "gb2312", "cp1252"):
        try:
            # Incremental, so that the head of a file may end inside a character.
            codecs.getincrementaldecoder(encoding)().decode(data)
        except UnicodeDecodeError:
            continue
        return encoding
    return "latin-1"


def decode_text(data: bytes) -> str:
    """Text with `\\n` line ends, whatever its encoding, byte order mark and line ends were."""
    return data.decode(detect_encoding(data), errors="replace").replace("\r\n", "\n").replace("\r", "\n")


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
