"""What one `.ktui` file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ktui.model.kernel import Build
from ktui.model.location import Location
from ktui.model.tuning import Sweep

PartKind = Literal["build", "sweep", "passes", "binary", "trace", "report", "assembly", "prints"]


@dataclass(frozen=True)
class Part:
    kind: PartKind
    name: str
    """One of `files`, or the folder that holds them."""
    description: str
    files: Mapping[str, bytes] = field(repr=False)
    """By relative path."""

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))


@dataclass(frozen=True)
class Share:
    parts: tuple[Part, ...]
    versions: Mapping[str, str]
    saved_at: str
    left_out: tuple[str, ...] = ()
    """Why some of what was open is not in it."""


@dataclass(frozen=True)
class OpenPart:
    part: Part
    content: Build | Sweep | Location
    """A location is in the cache."""


@dataclass(frozen=True)
class OpenShare:
    location: Location
    share: Share
    parts: tuple[OpenPart, ...]
