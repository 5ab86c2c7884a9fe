"""Keeps the Disassembly tab on the chosen function, and moves about in it."""

import re
from collections.abc import Callable, Mapping

from ktui.model.binary import Function, Instruction, Listing
from ktui.model.errors import InputError
from ktui.model.location import Place
from ktui.model.task import Task
from ktui.ui.panes.binary.parts import ListingLines, NoteLines
from ktui.ui.shell.services import PaneServices
from ktui.ui.widgets.line_view import LineView
from ktui.workbench.binary.listings import OPENING_BYTES, disassemble, opening
from ktui.workbench.binary.opened import Opened
from ktui.workbench.binary.sources import Sourced, with_sources
from ktui.workbench.demangling import readable_names

_KEPT_LISTINGS = 16


class CodeLoader:
    """The first instructions come first. The rest, demangled names and source lines join them when ready."""

    def __init__(self, pane: PaneServices, view: LineView, changed: Callable[[], None]) -> None:
        self.readable: Mapping[str, str] = {}
        self._pane = pane
        self._view = view
        self._changed = changed
        self._opened: Opened | None = None
        self._function: Function | None = None
        self._kept: dict[Function, Sourced] = {}
        self._wanted_address: int | None = None
        self._named = False

    @property
    def lines(self) -> ListingLines | None:
        source = self._view.source
        return source if isinstance(source, ListingLines) and len(source) else None

    @property
    def instruction(self) -> Instruction | None:
        return self.lines.instruction(self._view.cursor) if self.lines else None

    @property
    def place(self) -> Place | None:
        if not (self.lines and self.instruction):
            return None
        function, address = self.lines.listing.function, self.instruction.address
        source, exact = self.lines.sourced.line_at(address) or (None, True)
        file, line = (source.file, source.line) if source else (None, None)
        return Place(file, line, function.name, address - function.address, exact)

    def load(self, opened: Opened, function: Function | None, address: int | None = None) -> None:
        if opened is not self._opened:
            self._opened, self._function, self._kept, self._named = opened, None, {}, False
            self._pane.background.cancel("names")
            self._view.show(NoteLines(""))
        self._wanted_address = address
        shown = self.lines if self.lines and function and function == self._function else None
        if shown:
            self._go_to_wanted()
        loading = function and function == self._function and self._pane.background.running("code")
        if loading or (shown and not shown.sourced.partial):
            return
        self._function = function
        for group in ("code", "lines"):
            self._pane.background.cancel(group)
        if function is None:
            self._explain(f"ktui finds no code for {opened.subject.target} here that it can disassemble.")
        elif not function.size:
            self._explain("The file does not hold this kernel's code.")
        elif function in self._kept:
            self._show(self._kept[function])
        elif shown:
            self._disassemble(opened, function, opening_first=False)
        elif (start := opened.start) and start.listing.function == function:
            if start.partial:
                self._show(start)
                self._disassemble(opened, function, opening_first=False)
            else:
                self._arrived(opened, start)
        else:
            self._view.show(NoteLines("Disassembling…"))
            self._disassemble(opened, function, address is None or address - function.address < OPENING_BYTES)

    def address_of(self, text: str) -> int:
        """A label of this function, a function's name, an address, or `+` and an offset in this function."""
        assert self._opened
        text, listing = text.strip().removesuffix(":"), self.lines.listing if self.lines else None
        names = {f.name: f.address for f in self._opened.functions}
        names |= {name: address for address, name in listing.labels.items()} if listing else {}
        if text in names:
            return names[text]
        if number := re.fullmatch(r"(\+?)(?:0x)?([0-9a-f]{1,16})", text, re.IGNORECASE):
            return int(number[2], 16) + (listing.function.address if listing and number[1] else 0)
        raise InputError(f"{text!r} is no label, and no address in hex.")

    def row_for(self, place: Place) -> int | None:
        """The first instruction of a source line, unless the cursor is on that line already."""
        here = self.place
        if not self.lines or (here and (here.file, here.line) == (place.file, place.line)):
            return None
        lines = self.lines.listing.lines
        starts = [address for address, s in lines.items() if (s.file, s.line) == (place.file, place.line)]
        exact = [address for address in starts if address not in self.lines.sourced.approximate]
        return self.lines.row_of(min(exact or starts)) if starts else None

    def _disassemble(self, opened: Opened, function: Function, opening_first: bool) -> None:
        bench, background = self._pane.bench, self._pane.background

        def read(task: Task) -> Listing:
            if opening_first and (start := opening(bench, opened.subject, function, task)):
                background.post(task, self._show, Sourced(start, partial=True))
            return next(disassemble(bench, opened.subject, [function], task))

        self._pane.work(
            "Disassembling",
            read,
            lambda listing: self._arrived(opened, Sourced(listing)),
            failed=lambda error: self._explain(str(error), "error"),
            group="code",
        )

    def _arrived(self, opened: Opened, sourced: Sourced) -> None:
        self._show(sourced)
        bench = self._pane.bench
        self._pane.work(
            "",
            lambda task: with_sources(bench, opened.subject, sourced.listing, opened.built, task),
            self._sources_arrived,
            failed=self._pane.warn,
            group="lines",
        )

    def _sources_arrived(self, sourced: Sourced) -> None:
        if len(self._kept) >= _KEPT_LISTINGS:
            del self._kept[next(iter(self._kept))]
        self._kept[sourced.listing.function] = sourced
        code = self._opened.subject.code if self._opened else None
        if code and code.lines_problem and len(self._kept) == 1:
            self._pane.ktui.say(code.lines_problem, "warning")
        if sourced.listing.lines:
            self._redraw(sourced)
            self._changed()

    def _explain(self, text: str, role: str = "muted") -> None:
        self._view.show(NoteLines(text, role))
        self._demangle()
        self._changed()

    def _show(self, sourced: Sourced) -> None:
        start = self.lines
        if start and start.sourced.partial and start.listing.function == sourced.listing.function:
            wants_end = self._view.cursor == len(start) - 1
            self._redraw(sourced)
            if wants_end:
                self._view.go_to(len(self._view.source) - 1)
        else:
            self._view.show(ListingLines(sourced, self.readable))
        self._go_to_wanted()
        self._demangle()
        self._changed()

    def _redraw(self, sourced: Sourced) -> None:
        """The cursor stays on its instruction, at the same height."""
        view, found, lines = self._view, self.instruction, ListingLines(sourced, self.readable)
        if found and view.cursor and self.lines and len(lines) != len(self.lines):
            row = lines.row_of(found.address) or 0
            view.top, view.cursor = view.top + row - view.cursor, row
        view.show(lines, keep_position=True)

    def _go_to_wanted(self) -> None:
        address = self._wanted_address
        if self.lines and address is not None and (row := self.lines.row_of(address)) is not None:
            self._view.go_to(row)
            self._wanted_address = None

    def _demangle(self) -> None:
        code = self._opened.subject.code if self._opened else None
        if self._named or code is None:
            return
        self._named, bench = True, self._pane.bench

        def named(readable: dict[str, str]) -> None:
            self.readable = readable
            if self.lines:
                self._redraw(self.lines.sourced)
            self._changed()

        def names(task: Task) -> dict[str, str]:
            return readable_names(
                bench, {s.name for s in code.elf.symbols} | {f.name for f in code.functions}, task
            )

        self._pane.work("", names, named, failed=self._pane.warn, group="names")
