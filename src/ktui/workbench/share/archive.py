"""The `.ktui` format: a zip of a manifest, then the files of each part in a folder named by its number."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import msgspec

from ktui.model.errors import InputError
from ktui.model.share import Part, PartKind, Share
from ktui.model.task import Task
from ktui.model.text import format_bytes
from ktui.storage.files import write_file
from ktui.workbench.files.kinds.share import MANIFEST, ZIP_MAGIC

VERSION = 2
SIZE_LIMIT = 2**30
"""Of the file, and of its content once unpacked."""
FILE_LIMIT = 50_000
PART_LIMIT = 64
DEPTH_LIMIT = 16
_MANIFEST_LIMIT = 16 * 2**20
_NAME_BYTES = 255
_COMPRESSED = (".gz", ".ktui-profile")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError)


class _Entry(msgspec.Struct):
    kind: PartKind
    name: str
    description: str
    files: list[str]


class _Versioned(msgspec.Struct):
    version: int


class _Manifest(_Versioned):
    saved_at: str
    versions: Mapping[str, str]
    parts: list[_Entry]


def save_share(share: Share, path: Path, *, overwrite: bool = False) -> int:
    """Returns the size of the file."""
    data = encode(share)
    write_file(path, data, overwrite=overwrite)
    return len(data)


def encode(share: Share) -> bytes:
    if not share.parts:
        raise InputError("There is nothing to save.")
    sizes = [len(data) for part in share.parts for data in part.files.values()]
    _check_limits("What was chosen", len(share.parts), sizes)
    entries = [_Entry(part.kind, part.name, part.description, list(part.files)) for part in share.parts]
    manifest = msgspec.json.encode(_Manifest(VERSION, share.saved_at, share.versions, entries))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(MANIFEST, msgspec.json.format(manifest))
        for number, part in enumerate(share.parts, 1):
            for name, data in part.files.items():
                method = zipfile.ZIP_STORED if name.endswith(_COMPRESSED) else zipfile.ZIP_DEFLATED
                archive.writestr(f"{number}/{name}", data, method)
    return buffer.getvalue()


def decode(data: bytes, title: str, task: Task) -> Share:
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{title} is a Git LFS pointer, not the file.", "Fetch it with `git lfs pull`.")
    if not data.startswith(ZIP_MAGIC):
        raise InputError(f"{title} is {'not a .ktui file' if data else 'empty'}.", "`ktui share` saves one.")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _read(archive, title, task)
    except KeyError as error:
        raise InputError(f"{title} is not a whole .ktui file. {error.args[0]}.") from error
    except (*_DAMAGE, msgspec.DecodeError) as error:
        raise InputError(f"{title} is truncated or damaged: {error}.", "Copy it again.") from error


def is_safe_name(name: str) -> bool:
    """Whether the path stays below the folder that it is joined to."""
    steps = name.split("/")
    return len(steps) <= DEPTH_LIMIT and all(
        step not in ("", ".", "..") and step.isprintable() and len(step.encode()) <= _NAME_BYTES
        for step in steps
    )


def _read(archive: zipfile.ZipFile, title: str, task: Task) -> Share:
    if archive.getinfo(MANIFEST).file_size > _MANIFEST_LIMIT:
        raise InputError(f"The manifest of {title} is over the limit of {format_bytes(_MANIFEST_LIMIT)}.")
    text = _member(archive, MANIFEST)
    version = msgspec.json.decode(text, type=_Versioned).version
    if version > VERSION:
        raise InputError(f"{title} has format version {version}, from a newer ktui.", "Update ktui.")
    manifest = msgspec.json.decode(text, type=_Manifest)
    entries = list(enumerate(manifest.parts, 1))
    sizes = [archive.getinfo(f"{n}/{name}").file_size for n, entry in entries for name in entry.files]
    _check_limits(title, len(entries), sizes)
    parts = []
    for number, entry in entries:
        task.check()
        if unsafe := [name for name in (entry.name, *entry.files) if not is_safe_name(name)]:
            raise InputError(f"{title} names a file that cannot be unpacked safely: {unsafe[0][:200]!r}.")
        if not any(name == entry.name or name.startswith(f"{entry.name}/") for name in entry.files):
            raise ValueError(f"part {number} lacks {entry.name}")
        files = {name: _member(archive, f"{number}/{name}") for name in entry.files}
        parts.append(Part(entry.kind, entry.name, entry.description, files))
    if not parts:
        raise ValueError("it has no parts")
    return Share(tuple(parts), manifest.versions, manifest.saved_at)


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    info = archive.getinfo(name)
    # Only these methods stop at the size that was declared, and so checked.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is not deflated")
    with archive.open(info) as member:
        return member.read(info.file_size + 1)


def _check_limits(title: str, parts: int, sizes: list[int]) -> None:
    for over, limit in (
        (parts > PART_LIMIT, f"{PART_LIMIT} parts"),
        (len(sizes) > FILE_LIMIT, f"{FILE_LIMIT:,} files"),
        (sum(sizes) > SIZE_LIMIT, format_bytes(SIZE_LIMIT)),
    ):
        if over:
            raise InputError(f"{title} holds more than the limit of {limit} for one .ktui file.")
