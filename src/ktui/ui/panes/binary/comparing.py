"""Asks what to compare the Binary pane's object with."""

import posixpath
from collections.abc import Callable
from functools import partial
from typing import Protocol

from ktui.model.errors import SubjectError
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.panes.binary.diff_view import Fetch, Side
from ktui.ui.panes.binary.object_view import ObjectView
from ktui.ui.shell.frame import frame_of
from ktui.ui.shell.opener import choose_path
from ktui.ui.shell.services import PaneServices
from ktui.workbench.bench import Bench
from ktui.workbench.binary import BinaryFile, BinaryObject, assemble_file, open_binary, open_bytes
from ktui.workbench.binary.assembly import original_of, source_of


class ComparingOwner(PaneServices, Protocol):
    """What this module needs of its pane."""

    earlier: BinaryFile | None
    exports: dict[Location, Location]
    objects: ObjectView
    pinned: BinaryFile | None

    def current(self) -> tuple[Location, Callable[[Task], BinaryObject]]: ...

    def show_diff(self, before: Fetch, after: Fetch, own: Side = "after") -> None: ...


def offer_comparisons(pane: ComparingOwner) -> None:
    location, load = pane.current()
    if source_of(location):
        offer = partial(_offer, pane, location, load)
        pane.work(
            "Reading", lambda _: original_of(pane.bench, location), offer, failed=pane.warn, group="diff"
        )
    else:
        _offer(pane, location, load, None)


def _offer(
    pane: ComparingOwner, location: Location, load: Callable[[Task], BinaryObject], original: Location | None
) -> None:
    """An edit always comes after its original."""

    def this(task: Task) -> BinaryFile:
        return load(task).file

    def against(file: BinaryFile) -> Callable[[], None]:
        return partial(pane.show_diff, lambda _: file, this)

    def with_file(other: Location) -> None:
        that = partial(open_binary, pane.bench, other)
        if other == original:
            pane.show_diff(that, this)
        else:
            pane.show_diff(this, that, own="before")

    choices: list[Choice[Callable[[], None]]] = []
    if original:
        choices.append(Choice(original.name, partial(with_file, original), "the original"))
    if source := pane.exports.get(location):
        rebuild = partial(pane.show_diff, this, partial(_assembled, pane.bench, source), own="before")
        choices.append(Choice(source.name, rebuild, "its export, assembled as saved"))
    if pane.earlier:
        choices.append(Choice(pane.earlier.location.name, against(pane.earlier), "as it was before"))
    if pane.pinned:
        choices.append(Choice(pane.pinned.location.name, against(pane.pinned), "pinned"))
    for twin in frame_of(pane.app).slots.named(pane.scope):
        if isinstance(twin, type(pane)) and twin is not pane and (opened := twin.objects.opened):
            file = opened.subject.file
            choices.append(Choice(file.location.name, against(file), "in the other Binary pane"))
    folder = Location(posixpath.dirname(location.path), location.host) if pane.location else None
    browse = partial(choose_path, frame_of(pane.app), f"Compare {location.name} with", with_file, folder)
    if choices:
        choices.append(Choice("Another file…", browse))
        pick(pane.app, f"Compare {location.name} with", choices, lambda chosen: chosen())
    else:
        browse()


def _assembled(bench: Bench, source: Location, task: Task) -> BinaryFile:
    built = assemble_file(bench, source, task=task)
    if built.data is None:
        error = built.errors[0]
        raise SubjectError(f"{source.name}:{error.line or ''} does not assemble: {error.message}")
    return open_bytes(source, built.data)
