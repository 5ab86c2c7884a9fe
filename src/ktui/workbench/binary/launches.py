"""What a binary does not know of its launch: from the user, or from the file that Triton caches beside it."""

import posixpath
from dataclasses import dataclass
from typing import Annotated

import msgspec

from ktui.model.errors import InputError
from ktui.model.first_launch import FirstLaunch
from ktui.model.location import Location
from ktui.workbench.bench import Bench
from ktui.workbench.files.documents import read_document
from ktui.workbench.files.watching import take_stamps

_CACHED_SUFFIXES = (".hsaco", ".amdgcn", ".cubin")


@dataclass(frozen=True)
class Trial:
    """Figures to estimate the occupancy with. Those that are `None` are the binary's own."""

    threads: int | None = None
    dynamic_bytes: int | None = None
    """The shared memory that the launch adds."""
    registers: int | None = None


class CachedLaunch(msgspec.Struct):
    name: str
    shared: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
    num_warps: Annotated[int, msgspec.Meta(ge=1, le=1024)]
    first_launch: FirstLaunch | None = None


def launch_comment(launch: CachedLaunch | None) -> str:
    """Returns the line by which an export tells the Assembly pane of the launch, if that is known."""
    if launch is None:
        return ""
    settings = [f"dynamic_shared={launch.shared}"]
    if first := launch.first_launch:
        settings.append(f"grid={','.join(map(str, first.grid))}")
        settings += [f"arg@{offset}={value}" for offset, value in first.integers]
    return f"// ktui: {' '.join(settings)}\n"


def cached_launch(bench: Bench, binary: Location) -> CachedLaunch | None:
    """A file of the same name that is not Triton's tells nothing."""
    stem, suffix = posixpath.splitext(binary.path)
    path = f"{stem}.json"
    if suffix not in _CACHED_SUFFIXES:
        return None
    try:
        if take_stamps(bench, binary.host, [path])[path] is None:
            return None
        return msgspec.json.decode(read_document(bench, Location(path, binary.host)).text, type=CachedLaunch)
    except (InputError, msgspec.DecodeError):
        return None


def parse_trial(threads: str | None, dynamic: str | None, registers: str | None) -> Trial:
    """As people type them. What is empty is the binary's own."""
    return Trial(
        _count(threads, "The block size", 1) if threads else None,
        _size(dynamic) if dynamic else None,
        _count(registers, "The registers", 1) if registers else None,
    )


def _count(text: str, what: str, lowest: int) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text) >= lowest):
        raise InputError(f"{what} must be a whole number from {lowest} on, not {text!r}.")
    return int(text)


def _size(text: str) -> int:
    """Bytes, or KiB as in `64K` and `64 KiB`."""
    number, kilo, _ = text.upper().removesuffix("B").removesuffix("I").partition("K")
    return _count(number.strip(), "The dynamic shared memory", 0) * (1024 if kilo else 1)
