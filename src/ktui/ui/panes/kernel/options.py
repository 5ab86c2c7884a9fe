"""The dialogs that change what is built."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from textual.app import App

from ktui.languages.registry import is_program
from ktui.model.kernel import Kernel
from ktui.model.script import Script
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.dialogs.questions import Field, fill_in
from ktui.vendors import all_targets
from ktui.workbench.kernel.assignments import parse_setting, split_words


def ask_target(app: App[Any], script: Script, done: Callable[[Script], None]) -> None:
    choices: list[Choice[str | None]] = [Choice("automatic", None, "the script's own, else the device's")]
    choices += [Choice(target.name, target.name, target.description) for target in all_targets()]
    current = [choice.value for choice in choices].index(script.target)
    pick(app, "Target", choices, lambda name: done(replace(script, target=name)), current=current)


def ask_options(
    app: App[Any], script: Script, kernel: Kernel | None, call: str | None, done: Callable[[Script], None]
) -> None:
    """`call` is a suggestion for a file that builds no kernel."""
    if is_program(script.location.path):
        _ask_program_options(app, script, kernel, done)
        return
    fields = [
        _settings_field("Jit arguments", script, kernel),
        Field("Script arguments", shlex.join(script.args)),
        Field("Call", script.call or call or "", "for a module that builds no kernel"),
        Field("Reference", script.reference or "", "a function or expression to check against"),
        Field("Against", script.against or "", "a function or expression to time beside it"),
        Field("Python", script.python or "", "found by ktui"),
        Field("Device", script.device or "", "an idle one; cpu for the preview"),
    ]

    def apply(values: list[str]) -> None:
        settings, args = map(split_words, values[:2])
        call, reference, against, python, device = (value.strip() or None for value in values[2:])
        overrides = dict(map(parse_setting, settings))
        done(
            replace(
                script,
                overrides=overrides,
                args=tuple(args),
                call=call,
                reference=reference,
                against=against,
                python=python,
                device=device,
            )
        )

    fill_in(app, "Options", fields, apply)


def _ask_program_options(
    app: App[Any], script: Script, kernel: Kernel | None, done: Callable[[Script], None]
) -> None:
    fields = [
        _settings_field("Macros", script, kernel),
        Field("Program arguments", shlex.join(script.args)),
        Field("Compiler flags", shlex.join(script.flags), "-O3 -I include main.cpp -lcublas"),
        Field("Device", script.device or "", "an idle one"),
    ]

    def apply(values: list[str]) -> None:
        settings, args, flags = map(split_words, values[:3])
        overrides, device = dict(map(parse_setting, settings)), values[3].strip() or None
        done(replace(script, overrides=overrides, args=args, flags=flags, device=device))

    fill_in(app, "Options", fields, apply)


def _settings_field(label: str, script: Script, kernel: Kernel | None) -> Field:
    last = list(kernel.arguments.items())[-3:] if kernel else []
    given = shlex.join(f"{name}={value!r}" for name, value in script.overrides.items())
    return Field(label, given, " ".join(f"{name}={value}" for name, value in last))
