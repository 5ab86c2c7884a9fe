"""Asks where to export the Binary pane's object, and hands the export to the Assembly pane."""

import posixpath
import re

from ktui.model.binary import Export
from ktui.model.location import Location, Place
from ktui.model.task import Task
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.dialogs.questions import prompt
from ktui.ui.panes.binary.pane import BinaryPane
from ktui.workbench.binary import BinaryObject, export_assembly
from ktui.workbench.binary.assembly import exists, export_remarks, export_verdict, require_exportable


def ask_to_export(pane: BinaryPane, edit: bool) -> None:
    """With `edit`, the export opens beside the pane at the instruction under the cursor."""
    location, load = pane.current()
    address = pane.address

    def read(task: Task) -> BinaryObject:
        return require_exportable(load(task))

    def ask(subject: BinaryObject) -> None:
        stem = posixpath.splitext(location.name)[0]
        if len(subject.file.members) > 1:
            stem += "." + re.sub(r"[^\w+-]", "_", subject.target)
        folder = posixpath.dirname(location.path)
        known = pane.exports.get(location)
        suggestion = posixpath.relpath(known.path, folder or ".") if known else f"{stem}.s"

        def named(text: str) -> None:
            if text := text.strip():
                path = text if text.startswith("~") else posixpath.normpath(posixpath.join(folder, text))
                output = Location(path, location.host)
                pane.work(
                    "Exporting",
                    lambda _: exists(pane.bench, output),
                    lambda there: decide(subject, output, there),
                    failed=pane.warn,
                    group="export",
                )

        prompt(pane.app, f"Export beside {location.name} as", named, suggestion)

    def decide(subject: BinaryObject, output: Location, there: bool) -> None:
        if not there:
            write(subject, output, overwrite=False)
            return
        choices = [
            Choice("Open it as it is", lambda: hand_over(output, None)),
            Choice("Replace it with a new export", lambda: write(subject, output, overwrite=True)),
        ]
        pick(pane.app, f"{output.name} exists", choices, lambda chosen: chosen())

    def write(subject: BinaryObject, output: Location, overwrite: bool) -> None:
        def written(export: Export) -> None:
            pane.exports[location] = output
            if edit:
                hand_over(output, export.line_at.get(address) if address is not None else None)
            report = "\n".join([f"Wrote {output.name}.", export_verdict(export), *export_remarks(export)])
            pane.ktui.say(report, "information" if export.verified else "warning")

        pane.work(
            "Exporting",
            lambda task: export_assembly(
                pane.bench, subject, output, exact=True, overwrite=overwrite, task=task
            ),
            written,
            failed=pane.warn,
            group="export",
        )

    def hand_over(output: Location, line: int | None) -> None:
        pane.exports[location] = output
        pane.ktui.slots.open("assembly", output, beside=True)
        if line:
            pane.move_cursor(Place(output.path, line))

    pane.work("Reading", read, ask, failed=pane.warn, group="export")
