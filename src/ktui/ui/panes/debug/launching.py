"""Asks what to debug."""

import itertools
import re
import shlex
from collections.abc import Callable
from dataclasses import replace

from ktui.languages.registry import is_program
from ktui.model.debug import DebugRequest
from ktui.model.errors import InputError
from ktui.ui.dialogs.questions import Field, fill_in
from ktui.ui.shell.services import PaneServices
from ktui.workbench.debug.session import debugger_names
from ktui.workbench.debug.store import Remembered
from ktui.workbench.kernel.assignments import split_words

_VARIABLE = re.compile(r"[A-Za-z_]\w*=")
_PROCESS_ID = re.compile(r"[1-9][0-9]{0,9}")


def ask(
    pane: PaneServices, last: Remembered, attach: bool, chosen: Callable[[DebugRequest, str], object]
) -> None:
    """`chosen` gets the request, and the program as it was typed."""
    host, settings, script = pane.workspace.host.value, pane.bench.config.debug, pane.workspace.script.value
    offered = ""
    if script and not is_program(script.location.path):
        offered = shlex.join([*script.entry.command(script.location.path), *script.args])
    fields = [
        Field("Process id") if attach else Field("Program", last.program or offered, "./app --size 1024"),
        Field("Break at", "; ".join(last.breakpoints), "my_kernel; file.hip:12 (empty: the first kernel)"),
        Field("Folder", last.folder, "the working directory"),
        Field("Debugger", last.debugger, f"the first found of {', '.join(debugger_names())}"),
        Field("Its arguments", shlex.join(settings.args)),
        Field("Start-up commands", "; ".join(settings.startup_commands), "separated by ;"),
    ]

    def show(values: list[str], problem: str = "") -> None:
        filled = [
            Field(field.label, value, field.placeholder) for field, value in zip(fields, values, strict=True)
        ]
        fill_in(pane.app, f"{'Attach' if attach else 'Debug'} on {host}", filled, accept, problem)

    def accept(values: list[str]) -> None:
        try:
            request = _request([value.strip() for value in values], attach, host)
        except InputError as error:
            show(values, error.cause)
        else:
            # A configured command may itself hold a semicolon.
            if values[-1] == fields[-1].value:
                request = replace(request, startup_commands=None)
            chosen(request, last.program if attach else values[0])

    show([field.value for field in fields])


def _request(values: list[str], attach: bool, host: str) -> DebugRequest:
    subject, breakpoints, folder, debugger, args, commands = values
    words = [] if attach else list(split_words(subject))
    variables = list(itertools.takewhile(_VARIABLE.match, words))
    if attach and not _PROCESS_ID.fullmatch(subject):
        raise InputError("A process id is a number.")
    if not attach and words == variables:
        raise InputError("Name the program to start.")
    return DebugRequest(
        command=tuple(words[len(variables) :]),
        pid=int(subject) if attach else None,
        host=host,
        debugger=debugger or None,
        breakpoints=_items(breakpoints),
        folder=folder or None,
        env={name: value for name, _, value in (word.partition("=") for word in variables)},
        args=split_words(args),
        startup_commands=_items(commands),
    )


def _items(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(";"))))
