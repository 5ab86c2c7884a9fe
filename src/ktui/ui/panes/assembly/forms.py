"""The pane's forms: how to read the file, and how to launch the kernel."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from ktui.model.assembly import LaunchOptions, SourceOptions
from ktui.model.errors import InputError, KtuiError
from ktui.model.layout import Layout
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.dialogs.questions import Field, fill_in
from ktui.ui.shell.services import PaneServices
from ktui.workbench.assembly.settings import (
    format_dimensions,
    parse_assignment,
    parse_dimensions,
    parse_number,
)

T = TypeVar("T")

_ARGUMENTS_SHOWN = 10


def guarded(pane: PaneServices, apply: Callable[[T], object]) -> Callable[[T], None]:
    """Makes a bad answer a warning."""

    def run(answer: T) -> None:
        try:
            apply(answer)
        except KtuiError as error:
            pane.warn(error)

    return run


def ask_source_options(
    pane: PaneServices, options: SourceOptions, done: Callable[[SourceOptions], object]
) -> None:
    def apply(values: list[str]) -> None:
        target, mode, folders, defines, strict = (value.strip() for value in values)
        if mode not in ("", "0", "1", "2"):
            raise InputError("The entry mode is 0, 1 or 2.")
        paths = tuple(os.path.expanduser(folder.strip()) for folder in folders.split(":") if folder.strip())
        constants = dict(map(parse_assignment, defines.split()))
        done(SourceOptions(target or None, paths, constants, int(mode or 0), strict.lower().startswith("y")))

    fields = [
        Field("Target", options.target or "", "the file's own"),
        Field("Entry mode", str(options.entry_mode), "0, or 2 if the caller has set it"),
        Field("Include folders", ":".join(options.include_folders), "a:b, from the file's folder"),
        Field("Constants", " ".join(f"{name}={value}" for name, value in options.defines.items()), "NAME=1"),
        Field("Strict rules", "yes" if options.strict else "no"),
    ]
    fill_in(pane.app, "Reading and checks", fields, guarded(pane, apply))


def ask_target(pane: PaneServices, targets: Sequence[str], done: Callable[[str | None], object]) -> None:
    choices = [
        Choice[str | None]("the file's own", None),
        *(Choice[str | None](name, name) for name in targets),
    ]
    pick(pane.app, "Target", choices, done, typed=str)


def ask_launch_options(
    pane: PaneServices,
    layout: Layout | None,
    options: LaunchOptions,
    needs: Sequence[str],
    done: Callable[[LaunchOptions], object],
) -> None:
    """The arguments in `needs` come first."""
    known = dict(layout.arguments if layout else options.arguments)
    names = list(dict.fromkeys((*needs, *known)))[:_ARGUMENTS_SHOWN]

    def apply(values: list[str]) -> None:
        *typed, size, grid, workgroup, iteration = (value.strip() for value in values)
        given = {
            name: parse_number(text, name, None) for name, text in zip(names, typed, strict=True) if text
        }
        kept = {name: value for name, value in options.arguments.items() if name not in names}
        changed = {n: value for n, value in given.items() if n in options.arguments or value != known.get(n)}
        done(
            replace(
                options,
                arguments=kept | changed,
                workgroup_size=parse_dimensions(size, "The workgroup size") if size else None,
                grid=parse_dimensions(grid, "The grid") if grid else None,
                workgroup=parse_dimensions(workgroup or "0", "The workgroup", lowest=0),
                iteration=parse_number(iteration or "0", "The iteration"),
            )
        )

    def size_field(
        label: str, chosen: tuple[int, int, int] | None, stated: tuple[int, int, int] | None
    ) -> Field:
        return Field(
            label, format_dimensions(chosen) if chosen else "", format_dimensions(stated) if stated else ""
        )

    stated_size = layout.workgroup_size if layout and not layout.needs_shape else None
    fields = [
        *(Field(name[:32], str(known.get(name, "")), "unknown") for name in names),
        size_field("Workgroup size", options.workgroup_size, stated_size),
        size_field("Grid, in workgroups", options.grid, layout.grid if layout else None),
        Field("Workgroup to run", ",".join(map(str, options.workgroup))),
        Field("Loop iteration", str(options.iteration)),
    ]
    text = "These kernel arguments decide the address, or the way to it." if needs else ""
    if layout and layout.needs_shape:
        text = f"This kernel reads tid.y or tid.z. Give its workgroup's size as in 16,16. {text}"
    fill_in(pane.app, "Launch", fields, guarded(pane, apply), text)
