"""Puts each copy's and loop's vector width, coalescing and bank conflicts beside its line."""

from collections.abc import Mapping

from ktui.model.kernel import Build, Kernel
from ktui.model.simulation import Inspected, InspectionSpec
from ktui.model.wire import Event
from ktui.ui.shell.workspace import LineNotes, Workspace

_OWNER = "accesses"


class AccessNotes:
    """One build's part in that: what it asks of the simulator, and the answers."""

    def __init__(self, is_wanted: bool, with_maps: bool) -> None:
        self.extensions = [InspectionSpec("layouts" if with_maps else "accesses")] if is_wanted else []
        self.answers: dict[int, Inspected] = {}

    def take(self, event: Event) -> None:
        if isinstance(event, Inspected):
            self.answers[event.index] = event

    def notes(self, build: Build) -> dict[int, LineNotes]:
        """Returns them by kernel. It takes a moment, so it belongs in the build's thread."""
        found = {}
        for kernel in build.kernels:
            if (answer := self.answers.get(kernel.index)) and kernel.file and not kernel.error:
                found[kernel.index] = _notes_of(kernel, kernel.file, answer)
        return found


def _notes_of(kernel: Kernel, file: str, answer: Inspected) -> LineNotes:
    from ktui.workbench.correctness.layouts import line_marks  # Late, since it loads numpy.

    if answer.layouts is None:
        return LineNotes(file, {kernel.line or 1: ("?", "muted")}, answer.refusal)
    return LineNotes(
        file, line_marks(kernel, answer.layouts), "bytes a thread, bank conflicts, and × the fewest sectors"
    )


def show(workspace: Workspace, notes: Mapping[int, LineNotes], kernel: Kernel | None) -> None:
    current, wanted = workspace.line_notes.value, notes.get(kernel.index) if kernel else None
    if current.get(_OWNER) is not wanted:
        others = {owner: column for owner, column in current.items() if owner != _OWNER}
        workspace.line_notes.set({**others, _OWNER: wanted} if wanted else others)
