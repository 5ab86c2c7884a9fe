"""With no file of its own, the Binary pane shows what the Kernel pane builds."""

from typing import Protocol

from textual.widget import Widget

from ktui.model.kernel import Binary, Kernel
from ktui.model.location import LOCAL, Location
from ktui.model.task import Task
from ktui.ui.panes.binary.object_view import ObjectView
from ktui.ui.shell.services import PaneServices
from ktui.workbench.binary import BinaryFile, open_bytes
from ktui.workbench.binary.built_launch import built_launch
from ktui.workbench.binary.opened import Opened


class FollowingOwner(PaneServices, Protocol):
    """What this module needs of its pane."""

    earlier: BinaryFile | None
    objects: ObjectView
    showing: Widget | None

    def switch_to(self, view: Widget) -> None: ...


def show_build(pane: FollowingOwner, kernel: Kernel | None) -> None:
    shown = pane.objects.opened
    last = shown.built if shown and shown.built and kernel and shown.built.name == kernel.name else None
    if kernel and kernel.binary:
        if not (last and last.binary == kernel.binary and pane.showing):
            _read(pane, kernel, kernel.binary, shown if last else None)
    elif last and kernel and pane.showing and not (kernel.no_binary or kernel.error):
        pane.set_title(f"{kernel.name} · the last build, while the next is compiled")
    else:
        pane.background.cancel("main")
        _explain_absence(pane, kernel)


def _read(pane: FollowingOwner, kernel: Kernel, binary: Binary, earlier: Opened | None) -> None:
    """After an earlier build of the same kernel, the cursor keeps its place."""
    build = pane.workspace.build.value
    location = Location(f"{kernel.name}.{binary.suffix.lstrip('.')}", (build and build.host) or LOCAL)

    def show(opened: Opened) -> None:
        pane.earlier = earlier.subject.file if earlier else None
        name, offset = pane.objects.position if earlier else (next(iter(kernel.symbols), kernel.name), None)
        pane.objects.show(opened, name, offset)
        pane.switch_to(pane.objects)

    def read(task: Task) -> Opened:
        return Opened.read(open_bytes(location, binary.data, built_launch(kernel)), 0, task, kernel)

    pane.work("Reading", read, show)


def _explain_absence(pane: FollowingOwner, kernel: Kernel | None) -> None:
    pane.showing = None
    pane.set_title(kernel.name if kernel else "")
    how = f"Press {pane.key('open')} to open a code object, a cubin, a library or a folder of them."
    if kernel is None:
        pane.show_notice("No binary is open.", how, "A kernel that the Kernel pane builds shows here too.")
    elif kernel.error:
        pane.show_notice(f"{kernel.name} did not compile.", kernel.error.message, how, role="error")
    elif kernel.no_binary:
        pane.show_notice(f"{kernel.name} has no binary.", kernel.no_binary, how)
    else:
        pane.show_notice(f"{kernel.name} is being compiled…")
