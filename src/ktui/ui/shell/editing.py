"""Editing a file on any host: in the user's editor."""

import os
import shlex
import shutil
import subprocess

from textual.app import SuspendNotSupported

from ktui.model.errors import KtuiError, UnavailableError
from ktui.model.location import LOCAL, Location
from ktui.model.task import Task
from ktui.storage.files import write_file
from ktui.storage.folders import state_folder
from ktui.ui.shell.services import PaneServices
from ktui.workbench.files.documents import Document, read_document

_TAKES_LINE = ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "hx")


def edit_externally(pane: PaneServices, location: Location, line: int) -> None:
    """A remote file is edited as a copy, which stays on disk if it cannot be written back."""
    if location.host == LOCAL:
        _run_editor(pane, location.path, line)
        return

    def edit(document: Document) -> None:
        copy = state_folder() / f"edit-{os.urandom(4).hex()}-{location.name}"
        write_file(copy, document.data)
        _run_editor(pane, str(copy), line)

        def send(_: Task) -> None:
            if (data := copy.read_bytes()) != document.data:
                pane.bench.host(location.host).write(location.path, data, document.stamp)
            copy.unlink()

        def keep(error: KtuiError) -> None:
            pane.warn(KtuiError(error.cause, f"Your edit is kept in {copy}."))

        pane.work("Saving", send, lambda _: None, failed=keep, group="edit")

    pane.work("Fetching", lambda _: read_document(pane.bench, location), edit, failed=pane.warn, group="edit")


def _run_editor(pane: PaneServices, path: str, line: int) -> None:
    command = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi")
    if not shutil.which(command[0]):
        pane.warn(UnavailableError(f"The editor {command[0]} was not found.", "Set $EDITOR."))
        return
    command += [f"+{line}", path] if os.path.basename(command[0]) in _TAKES_LINE else [path]
    pane.bench.log.record(LOCAL, command)
    try:
        with pane.app.suspend():
            pane.bench.log.record(LOCAL, command, subprocess.call(command))
    except SuspendNotSupported:
        pane.warn(UnavailableError("This terminal cannot be handed to an editor."))
