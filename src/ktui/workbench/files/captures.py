"""The profiles and traces that ktui has captured. They stay until the user removes them."""

import contextlib
import os
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ktui.model.errors import InputError
from ktui.model.text import format_bytes, plural
from ktui.storage.folders import data_folder
from ktui.workbench.files.kinds.report import SAVED_SUFFIX

CaptureKind = Literal["profile", "trace"]
KINDS: tuple[CaptureKind, ...] = ("profile", "trace")

_STAMP = "%Y%m%d-%H%M%S"
_NAME = re.compile(r"([^.].*-(\d{8}-\d{6})-[0-9a-f]{4})(?:\..*)?")
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class SavedCapture:
    name: str
    kind: CaptureKind
    made: float
    """Seconds since 1970."""
    files: tuple[Path, ...]
    """The one to open comes first."""
    size: int

    @property
    def when(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(self.made))


def new_capture_path(kind: CaptureKind, subject: str) -> Path:
    """A path that no capture has. All the files of this one add a suffix to it."""
    folder = _folder(kind)
    folder.mkdir(exist_ok=True)
    stem = re.sub(r"[^\w-]", "_", Path(subject).stem)[:40] or kind
    return folder / f"{stem}-{time.strftime(_STAMP)}-{os.urandom(2).hex()}"


def saved_captures(kinds: Iterable[CaptureKind] = KINDS) -> list[SavedCapture]:
    """The newest first. Files that the user put or renamed there are not ktui's, and are left out."""
    found = []
    for kind in kinds:
        files: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for path in sorted(_folder(kind).glob("*"), key=lambda path: (path.suffix != SAVED_SUFFIX, path)):
            if match := _NAME.fullmatch(path.name):
                files[match[1], match[2]].append(path)
        for (name, stamp), paths in files.items():
            with contextlib.suppress(ValueError, OverflowError):
                made = time.mktime(time.strptime(stamp, _STAMP))
                found.append(SavedCapture(name, kind, made, tuple(paths), sum(map(_size, paths))))
    return sorted(found, key=lambda capture: (-capture.made, capture.name))


def older_than(captures: Iterable[SavedCapture], days: float) -> list[SavedCapture]:
    return [capture for capture in captures if time.time() - capture.made >= days * _DAY_SECONDS]


def describe_captures(captures: Sequence[SavedCapture]) -> str:
    return f"{plural(len(captures), 'capture')}, {format_bytes(sum(each.size for each in captures))}"


def remove_captures(captures: Iterable[SavedCapture]) -> None:
    for path in (path for capture in captures for path in capture.files):
        try:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"Cannot remove {path}: {error.strerror}.") from error


def _folder(kind: CaptureKind) -> Path:
    return data_folder() / f"{kind}s"


def _size(path: Path) -> int:
    size = 0
    for each in path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]:
        with contextlib.suppress(OSError):
            size += 0 if each.is_dir() else each.lstat().st_size
    return size
