"""Carries out the user's orders in turn, off the UI thread, and reads the state when none is waiting."""

import queue
from collections.abc import Callable, Sequence

from ktui.model.debug import DebugState, Frame, Watch
from ktui.model.errors import KtuiError
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.ui.shell.services import PaneServices
from ktui.workbench.debug.session import DebugSession
from ktui.workbench.debug.symbols import Symbols
from ktui.workbench.files.documents import read_document

Source = tuple[str, str]
"""A path and its text."""
Order = Callable[[DebugSession], object]


class Orders:
    """Of one session. They may be given before it has started."""

    def __init__(
        self,
        pane: PaneServices,
        watches: Callable[[], Sequence[Watch]],
        show: Callable[[DebugState, Source | None, bool], object],
    ) -> None:
        """`show` also learns whether the program, or the chosen wave or frame, has moved."""
        self.symbols = Symbols(pane.bench)
        self._pane = pane
        self._watches = watches
        self._show = show
        self._waiting: queue.SimpleQueue[tuple[Order, bool] | None] = queue.SimpleQueue()
        self._frame: Frame | None = None
        self._source: Source | None = None

    def give(self, order: Order, moves: bool = False) -> None:
        self._waiting.put((order, moves))

    def read_again(self, moved: bool = False) -> None:
        self.give(lambda _: None, moved)

    def stop(self) -> None:
        self._waiting.put(None)

    def serve(self, session: DebugSession, task: Task) -> None:
        moved = False
        while entry := self._waiting.get():
            moved |= entry[1]
            self._attempt(task, entry[0], session)
            if self._waiting.empty():
                self._attempt(task, self._read, session, moved, task)
                moved = False

    def _attempt(self, task: Task, function: Callable[..., object], *args: object) -> None:
        try:
            function(*args)
        except KtuiError as error:
            self._pane.background.post(task, self._pane.warn, error)

    def _read(self, session: DebugSession, moved: bool, task: Task) -> None:
        self.symbols.follow(self._pane.workspace.assembly.value, task)
        state = session.state(self._watches(), self.symbols.resolve, task=task)
        if frame := state.frame:
            # A typed command may have chosen another frame.
            moved, self._frame = moved or frame != self._frame, frame
            if moved or self._source is None:
                self._source = self._source_of(frame.file, session) if frame.file else None
        self._pane.background.post(task, self._show, state, self._source, moved)

    def _source_of(self, path: str, session: DebugSession) -> Source | None:
        try:
            return path, read_document(self._pane.bench, Location(path, session.host.name)).text
        except KtuiError:
            return None
