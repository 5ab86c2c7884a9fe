"""A kernel's IR, pass by pass."""

from dataclasses import dataclass
from typing import Literal

from ktui.model.location import Location

UNPRINTED = "unprinted"
"""The syntax of a text that stands in for IR, and says why that was not printed."""


@dataclass(frozen=True)
class Link:
    """Ties a row of generated text (from 0) to a line of the kernel's Python file (from 1)."""

    row: int
    line: int
    exact: bool = True


@dataclass(frozen=True)
class Snapshot:
    """IR or generated code."""

    text: str
    links: tuple[Link, ...] = ()
    syntax: str = ""
    """The name of its IR. Snapshots with different names are never compared."""


@dataclass(frozen=True)
class Pass:
    name: str
    occurrence: int
    """Names repeat: 0 for the first pass of this name, 1 for the second."""
    before: Snapshot
    after: Snapshot | None
    """`None` for a pass that threw or aborted."""
    added: int = 0
    removed: int = 0
    seconds: float | None = None
    nested: bool = False
    """Another pass ran it, on a part of the kernel. Only dump folders hold such passes."""

    @property
    def changed(self) -> bool:
        """Renaming variables is no change."""
        return bool(self.added or self.removed)

    @property
    def is_unprinted(self) -> bool:
        """Then nobody knows whether it changed anything."""
        return self.after is not None and self.after.syntax == UNPRINTED


@dataclass(frozen=True)
class Step:
    """One entry in the story of a kernel: its input IR, a pass, or the generated source.

    Where two builds are compared, `before` and `after` are what each build has at this point.
    """

    kind: Literal["input", "pass", "source"]
    name: str
    before: Snapshot
    after: Snapshot
    occurrence: int = 0
    number: int | None = None
    """A pass's position, from 0 as in the names of dumped files."""
    added: int = 0
    removed: int = 0
    seconds: float | None = None
    nested: bool = False
    failed: bool = False
    """Then `after` is its input."""
    only_in: Literal["before", "after"] | None = None
    """The one of two compared builds that runs this pass."""

    @property
    def key(self) -> tuple[str, int]:
        """Finds it again in another build."""
        return self.name, self.occurrence

    @property
    def label(self) -> str:
        return f"{self.name}#{self.occurrence + 1}" if self.occurrence else self.name

    @property
    def changed(self) -> bool:
        return bool(self.added or self.removed)

    @property
    def is_unprinted(self) -> bool:
        return self.after.syntax == UNPRINTED


@dataclass(frozen=True)
class Sighting:
    """A step that changes how often some text occurs."""

    step: Step
    before: int
    after: int

    @property
    def event(self) -> Literal["appears", "vanishes", "more", "fewer"]:
        if not (self.before and self.after):
            return "appears" if self.after else "vanishes"
        return "more" if self.after > self.before else "fewer"


@dataclass(frozen=True)
class DumpRun:
    """The files that one compilation left in a dump folder."""

    folder: Location
    title: str
    files: tuple[str, ...]
    """Their paths are relative to `folder`."""
    language: str
    part: int | None = None
    """Which compilation of its one file it is, for a log that may hold several."""
