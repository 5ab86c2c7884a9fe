"""The pane's questions."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ktui.model.report import CaptureOptions
from ktui.ui.dialogs.questions import Field, confirm, fill_in, prompt
from ktui.ui.shell.frame import AppFrame

_ANSWERS = {"yes": True, "y": True, "no": False, "n": False}


def ask_options(app: AppFrame, options: CaptureOptions, done: Callable[[CaptureOptions], object]) -> None:
    def accept(values: list[str]) -> None:
        strategy, stages, top, kernels, limit, clocks, caches = (value.strip() for value in values)
        faults = {
            "The strategy is conservative or radical.": strategy not in ("conservative", "radical"),
            "The stages are both, scan, deep or time.": stages not in ("both", "scan", "deep", "time"),
            "Counts are whole numbers from 1.": not all(
                n.isdecimal() and int(n[:12]) > 0 for n in (top, limit)
            ),
            "Answer yes or no.": not {clocks.lower(), caches.lower()} <= _ANSWERS.keys(),
        }
        if fault := next((text for text, found in faults.items() if found), None):
            ask(values, fault)
            return
        words = {"strategy": strategy, "stages": stages, "kernels": tuple(kernels.replace(",", " ").split())}
        counts = {"top": int(top[:12]), "launch_limit": int(limit[:12])}
        switches = {"lock_clocks": _ANSWERS[clocks.lower()], "keep_caches": _ANSWERS[caches.lower()]}
        done(replace(options, **words, **counts, **switches))  # type: ignore[arg-type]

    def ask(values: list[str], text: str) -> None:
        labels = (
            "Strategy",
            "Stages",
            "Top kernels",
            "Only these",
            "Launch limit",
            "Lock clocks",
            "Keep caches",
        )
        fill_in(app, "Capture options", list(map(Field, labels, values)), accept, text)

    switches = ("yes" if switch else "no" for switch in (options.lock_clocks, options.keep_caches))
    ask(
        [
            options.strategy,
            options.stages,
            str(options.top),
            " ".join(options.kernels),
            str(options.launch_limit),
            *switches,
        ],
        "Strategy: conservative (basic, then detailed) or radical (detailed, then full).\n"
        "Stages: both, scan, deep, or time (durations alone, with no counters).",
    )


def ask_command(app: AppFrame, last: tuple[str, ...], done: Callable[[tuple[str, ...]], object]) -> None:
    def accept(text: str) -> None:
        try:
            argv = tuple(shlex.split(text))
        except ValueError as error:
            app.say(f"The command cannot be read: {error}.", "warning")
        else:
            if argv:
                done(argv)

    prompt(
        app, f"Command to profile on {app.workspace.host.value}", accept, shlex.join(last), "./program ARGS"
    )


def ask_output(app: AppFrame, suggestion: str, done: Callable[[Path], object]) -> None:
    def accept(text: str) -> None:
        path = Path(text.strip()).expanduser()
        if text.strip() and path.exists():
            confirm(app, "Export", f"{path} exists. Replace it?", lambda: done(path))
        elif text.strip():
            done(path)

    prompt(app, "Export as .md, or .ktui-profile (holds the report's source)", accept, suggestion)
