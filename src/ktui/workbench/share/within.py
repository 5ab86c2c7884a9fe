"""Lets a `.ktui` file stand wherever one of its parts could. `FILE.ktui/PART` names one of several.

Quick to import, since every command that reads a file asks here first.
"""

import os
import posixpath
from dataclasses import replace
from typing import TYPE_CHECKING

from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.files.kinds import probe
from ktui.workbench.files.kinds.share import SUFFIX, recognises

if TYPE_CHECKING:
    from ktui.model.kernel import Build
    from ktui.model.share import OpenShare, PartKind

_HOLDERS: "dict[PartKind, tuple[PartKind, ...]]" = {
    "binary": ("binary", "build"),
    "assembly": ("assembly", "binary", "build"),
}
"""The parts that can serve as one of a kind, the best first."""


def file_within(bench: Bench, location: Location, kind: "PartKind", task: Task | None = None) -> Location:
    """The location itself or, if it leads into a `.ktui` file, that part as a file in the cache."""
    opened = _open(bench, location, task)
    return _file(opened, kind) if opened else location


def passes_within(bench: Bench, location: Location, task: Task | None = None) -> "Build | Location":
    """The location itself or, if it leads into a `.ktui` file, its saved build or its IR dump."""
    opened = _open(bench, location, task)
    if opened is None:
        return location
    from ktui.model.kernel import Build
    from ktui.workbench.share.choosing import find_part

    content = find_part(opened, "build", "passes").content
    # A dump is a folder. A lone file might be taken for a script, and run.
    if isinstance(content, Build) or (isinstance(content, Location) and os.path.isdir(content.path)):
        return content
    raise InputError(f"The passes in {location} are no IR dump.")


def pair_within(
    bench: Bench, before: Location, after: Location, task: Task | None = None
) -> tuple[Location, Location]:
    """Two files to compare. A `.ktui` file gives the part that the other side has too."""
    sides = [_open(bench, location, task) or location for location in (before, after)]
    if all(isinstance(side, Location) for side in sides):
        return before, after
    from ktui.workbench.share.choosing import comparable_kind

    kind = comparable_kind(bench, sides, task)
    old, new = (side if isinstance(side, Location) else _file(side, kind) for side in sides)
    return old, new


def _file(opened: "OpenShare", kind: "PartKind") -> Location:
    from ktui.workbench.share.choosing import find_part
    from ktui.workbench.share.opening import part_file

    return part_file(find_part(opened, *_HOLDERS.get(kind, (kind,))), opened.location)


def _open(bench: Bench, location: Location, task: Task | None) -> "OpenShare | None":
    """With only the part that the location names, if it names one."""
    above, name = posixpath.split(location.path)
    file = replace(location, path=above)
    names_a_part = above.lower().endswith(SUFFIX) and _is_share(bench, file, task)
    if not (names_a_part or _is_share(bench, location, task)):
        return None
    from ktui.workbench.share.choosing import narrowed
    from ktui.workbench.share.opening import open_share

    opened = open_share(bench, file if names_a_part else location, task)
    return narrowed(opened, name) if names_a_part and name else opened


def _is_share(bench: Bench, location: Location, task: Task | None) -> bool:
    try:
        return recognises(probe(bench, location, limit=0, task=task))
    except InputError:  # Whoever reads it next says so in their own words.
        return False
