"""A kernel's IR, pass by pass."""

from dataclasses import dataclass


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

    @property
    def changed(self) -> bool:
        return self.after is not None and self.after.text != self.before.text
