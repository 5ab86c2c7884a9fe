"""Editing the pane's file: in place, with checks that follow the typing, or in the user's editor."""

from collections.abc import Callable
from typing import Protocol

from ktui.model.errors import KtuiError
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.ui.panes.assembly.code_view import CodeView
from ktui.ui.panes.assembly.study import Study
from ktui.ui.panes.assembly.window_editor import WindowEditor
from ktui.ui.shell.editing import edit_externally
from ktui.ui.shell.services import PaneServices
from ktui.workbench.assembly.files import save_disassembly, with_text

_TYPING_PAUSE = 0.25


class EditsOwner(PaneServices, Protocol):
    """What this module needs of its pane."""

    when_read: list[Callable[[], object]]

    @property
    def study(self) -> Study: ...


class Edits:
    def __init__(self, pane: EditsOwner, code: CodeView, editor: WindowEditor) -> None:
        self._pane = pane
        self._code = code
        self._editor = editor

    def edit_externally(self) -> None:
        self._with_own_file(
            lambda: edit_externally(self._pane, self._pane.study.file.location, self._code.line)
        )

    def begin(self) -> None:
        def show_editor() -> None:
            document = self._pane.study.file.document
            assert document
            try:
                self._editor.begin(self._pane, document, self._code.cursor)
            except KtuiError as error:
                self._pane.warn(error)
            else:
                self._code.display = False

        self._with_own_file(show_editor)

    def check_typing(self, show: Callable[[Study], object]) -> None:
        pane, file, text = self._pane, self._pane.study.file, self._editor.whole_text

        def check(task: Task) -> Study:
            task.sleep(_TYPING_PAUSE)
            return Study.of(with_text(pane.bench, file, text, task), task)

        if text != file.text or pane.background.running("main"):
            pane.work("Checking", check, show, failed=pane.warn)

    def _with_own_file(self, action: Callable[[], object]) -> None:
        """An included file is first opened for itself, and a disassembly is first saved."""
        pane, file, line = self._pane, self._pane.study.file, self._code.line
        shown = self._code.file

        def reopen(location: Location) -> None:
            pane.open(location)
            pane.when_read += [lambda: self._code.go_to(line - 1), action]

        if file.document is None:
            pane.work(
                "Saving", lambda _: save_disassembly(pane.bench, file), reopen, failed=pane.warn, group="edit"
            )
        elif shown != file.program.path:
            reopen(Location(shown, file.location.host))
        else:
            action()
