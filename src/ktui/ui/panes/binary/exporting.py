"""Asks where to export the Binary pane's object, and hands the export to the Assembly pane."""

import os
import posixpath
import re
from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeVar

from ktui.analysis.binary.listing_diff import line_of
from ktui.model.binary import Export, Listing
from ktui.model.location import LOCAL, Location, Place
from ktui.model.task import Task
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.dialogs.questions import prompt
from ktui.ui.shell.frame import frame_of
from ktui.ui.shell.services import PaneServices
from ktui.workbench.binary import BinaryObject, export_assembly
from ktui.workbench.binary.assembly import (
    exists,
    export_remarks,
    export_verdict,
    require_exportable,
    source_of,
)
from ktui.workbench.files.documents import read_document

T = TypeVar("T")


class ExportingOwner(PaneServices, Protocol):
    """What this module needs of its pane."""

    exports: dict[Location, Location]

    def current(self) -> tuple[Location, Callable[[Task], BinaryObject]]: ...

    @property
    def cursor(self) -> tuple[Listing, int] | None: ...


class Exporter:
    """With `edit`, the export opens beside the pane at the instruction under the cursor."""

    def __init__(self, pane: ExportingOwner, edit: bool) -> None:
        self._pane = pane
        self._edit = edit
        self._location, self._load = pane.current()
        self._cursor = pane.cursor
        self._source = source_of(self._location)

    def start(self) -> None:
        def read(task: Task) -> Callable[[], None]:
            """Gives the next step."""
            subject, bench = require_exportable(self._load(task)), self._pane.bench
            if self._edit and (source := self._source) and exists(bench, source):
                return partial(self._reopen, source)
            output = self._pane.exports.get(self._location) or self._usual_output(subject)
            taken = self._edit and exists(bench, output)
            return partial(self._ask_about_existing if taken else self._ask_for_name, subject, output)

        self._work("Reading", read, lambda step: step())

    def _usual_output(self, subject: BinaryObject) -> Location:
        """Beside the object or, if that is installed where the user cannot write, in the working folder."""
        folder, name = posixpath.split(self._location.path)
        if self._location.host == LOCAL and not os.access(folder or ".", os.W_OK):
            folder = os.getcwd()
        stem = posixpath.join(folder, posixpath.splitext(name)[0])
        if len(subject.file.members) > 1:
            stem += "." + re.sub(r"[^\w+-]", "_", subject.target)
            twins = [member for member in subject.file.members if member.label == subject.member.label]
            if len(twins) > 1:
                stem += f".{subject.index + 1}"
        return Location(f"{stem}.s", self._location.host)

    def _ask_for_name(self, subject: BinaryObject, suggestion: Location) -> None:
        folder = posixpath.dirname(self._location.path)

        def named(text: str) -> None:
            if text := text.strip():
                path = text if text.startswith("~") else posixpath.normpath(posixpath.join(folder, text))
                output = Location(path, self._location.host)
                self._work(
                    "Exporting",
                    lambda _: exists(self._pane.bench, output),
                    lambda taken: (self._ask_about_existing if taken else self._write)(subject, output),
                )

        if posixpath.dirname(suggestion.path) == folder:
            prompt(self._pane.app, f"Export beside {self._location.name} as", named, suggestion.name)
        else:
            prompt(self._pane.app, f"Export {self._location.name} as", named, suggestion.path)

    def _ask_about_existing(self, subject: BinaryObject, output: Location) -> None:
        choices = [
            Choice("Open it as it is", lambda: self._reopen(output)),
            Choice("Replace it with a new export", lambda: self._write(subject, output, overwrite=True)),
            Choice("Export under another name…", lambda: self._ask_for_name(subject, output)),
        ]
        pick(self._pane.app, f"{output.name} exists", choices, lambda chosen: chosen())

    def _reopen(self, output: Location) -> None:
        def find_line(_: Task) -> int | None:
            return self._cursor and line_of(*self._cursor, read_document(self._pane.bench, output).text)

        self._work("Reading", find_line, lambda line: self._hand_over(output, line))

    def _write(self, subject: BinaryObject, output: Location, overwrite: bool = False) -> None:
        pane, cursor = self._pane, self._cursor

        def write(task: Task) -> tuple[Export, int | None]:
            export = export_assembly(pane.bench, subject, output, exact=True, overwrite=overwrite, task=task)
            return export, cursor and (export.line_at.get(cursor[1]) or line_of(*cursor, export.text))

        def written(found: tuple[Export, int | None]) -> None:
            export, line = found
            pane.exports[self._location] = output
            if self._edit:
                self._hand_over(output, line)
            report = "\n".join([f"Wrote {output.name}.", export_verdict(export), *export_remarks(export)])
            pane.ktui.say(report, "information" if export.verified and not export.notes else "warning")

        self._work("Exporting", write, written)

    def _hand_over(self, output: Location, line: int | None) -> None:
        if output != self._source:
            self._pane.exports[self._location] = output
        frame_of(self._pane.app).slots.open("assembly", output, beside=True)
        if line:
            self._pane.move_cursor(Place(output.path, line))

    def _work(self, label: str, function: Callable[[Task], T], done: Callable[[T], object]) -> None:
        self._pane.work(label, function, done, failed=self._pane.warn, group="export")
