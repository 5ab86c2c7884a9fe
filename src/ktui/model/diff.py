"""Two texts, aligned line by line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Range = tuple[int, int]


class DiffRow(NamedTuple):
    """`old` and `new` count lines from 0. A `changed` row with both is one line that was edited."""

    kind: Literal["same", "renamed", "changed"]
    old: int | None
    new: int | None


@dataclass(frozen=True)
class Diff:
    old_lines: Sequence[str]
    new_lines: Sequence[str]
    rows: Sequence[DiffRow]
    added: int = 0
    removed: int = 0
    renames: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """The new names of each old name."""
