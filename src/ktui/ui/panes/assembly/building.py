"""Builds the open file, and hands the result to the Binary pane."""

import posixpath
from collections.abc import Callable
from typing import Any

from ktui.model.assembly import Problem
from ktui.model.binary import Assembled
from ktui.model.errors import KtuiError
from ktui.model.location import Location
from ktui.model.text import plural
from ktui.ui.dialogs.questions import confirm
from ktui.ui.shell.frame import frame_of
from ktui.ui.shell.services import PaneServices
from ktui.workbench.assembly import AssemblyFile
from ktui.workbench.assembly.checks import assembler_problems
from ktui.workbench.binary import assemble_file
from ktui.workbench.binary.assembly import exists
from ktui.workbench.binary.own_builds import is_own_build


class Builder:
    def __init__(self, pane: PaneServices, report: Callable[[list[Problem]], None]) -> None:
        self._pane = pane
        self._report = report

    def build(self, file: AssemblyFile, compare: bool) -> None:
        pane, stem = self._pane, posixpath.splitext(file.location.path)[0]
        if file.document is None:
            raise KtuiError(
                "This is a code object already.", f"{pane.key('quick_edit')} saves it as assembly."
            )
        if compare and file.origin is None:
            raise KtuiError(
                "This file was not disassembled from a code object.", f"{pane.key('build')} builds it."
            )
        output = Location(f"{stem}.co", file.location.host)
        if file.origin and posixpath.basename(file.origin.path) == output.name:
            output = Location(f"{stem}.edited.co", file.location.host)

        def ask(taken: bool) -> None:
            if taken:
                confirm(
                    pane.app, "Build", f"Replace {output}?", lambda: self._assemble(file, output, compare)
                )
            else:
                self._assemble(file, output, compare)

        pane.work(
            "Building",
            lambda _: exists(pane.bench, output) and not is_own_build(pane.bench, output),
            ask,
            failed=pane.warn,
            group="build",
        )

    def _assemble(self, file: AssemblyFile, output: Location, compare: bool) -> None:
        pane = self._pane

        def done(built: Assembled) -> None:
            errors = assembler_problems(built)
            self._report(errors)
            if built.data is None:
                detail = errors[0].title if errors else built.output[-300:]
                pane.warn(KtuiError(f"The build failed with {plural(max(1, len(errors)), 'error')}.", detail))
                return
            pane.ktui.say(f"Built {output}.")
            self._show(output, file.origin if compare else None)

        pane.work(
            "Building",
            lambda task: assemble_file(
                pane.bench,
                file.location,
                output,
                target=file.options.target or (None if file.program.names_target else file.program.target),
                include_folders=file.include_folders,
                defines=file.options.defines,
                overwrite=True,
                task=task,
            ),
            done,
            failed=pane.warn,
            group="build",
        )

    def _show(self, output: Location, before: Location | None) -> None:
        def compare(binary: Any) -> None:
            binary.compare(before, output)

        if before is None:
            self._pane.ktui.open(output, beside=True)
        else:
            frame_of(self._pane.app).slots.bring("binary", compare, beside=True)
