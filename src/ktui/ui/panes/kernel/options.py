"""The dialogs that change what is built."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from textual.app import App

from ktui.model.errors import InputError
from ktui.model.kernel import Kernel
from ktui.model.script import Script
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.dialogs.questions import Field, fill_in
from ktui.vendors import all_targets
from ktui.workbench.kernel.assignments import parse_setting


def ask_target(app: App[Any], script: Script, done: Callable[[Script], None]) -> None:
    choices: list[Choice[str | None]] = [Choice("automatic", None, "the script's own, else the device's")]
    choices += [Choice(target.name, target.name, target.description) for target in all_targets()]
    current = [choice.value for choice in choices].index(script.target)
    pick(app, "Target", choices, lambda name: done(replace(script, target=name)), current=current)


def ask_options(
    app: App[Any], script: Script, kernel: Kernel | None, call: str | None, done: Callable[[Script], None]
) -> None:
    """`call` is a suggestion for a file that builds no kernel."""
    example = (
        " ".join(f"{name}={value}" for name, value in list(kernel.arguments.items())[-3:]) if kernel else ""
    )
    fields = [
        Field(
            "Jit arguments",
            shlex.join(f"{name}={value!r}" for name, value in script.overrides.items()),
            example,
        ),
        Field("Script arguments", shlex.join(script.args)),
        Field("Call", script.call or call or "", "for a module that builds no kernel"),
        Field("Reference", script.reference or "", "a function or expression to check against"),
        Field("Python", script.python or "", "found by ktui"),
        Field("Device", script.device or "", "an idle one; cpu for the preview"),
    ]

    def apply(values: list[str]) -> None:
        try:
            settings, args = map(shlex.split, values[:2])
        except ValueError as error:
            raise InputError(f"{error}.") from error
        call, reference, python, device = (value.strip() or None for value in values[2:])
        overrides = dict(map(parse_setting, settings))
        done(
            replace(
                script,
                overrides=overrides,
                args=tuple(args),
                call=call,
                reference=reference,
                python=python,
                device=device,
            )
        )

    fill_in(app, "Options", fields, apply)
