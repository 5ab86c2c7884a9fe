"""Options that the assembly commands share."""

import os
from typing import Any

import click

from ktui.cli.options import Handler, define_option
from ktui.model.assembly import LaunchOptions, SourceOptions
from ktui.model.location import LOCAL, Location
from ktui.model.task import Task
from ktui.workbench.assembly import AssemblyFile, open_assembly
from ktui.workbench.assembly.settings import parse_assignment, parse_dimensions
from ktui.workbench.bench import Bench
from ktui.workbench.share.within import file_within


def source_options(handler: Handler) -> Handler:
    """Adds the file, and the options that `open_source` takes."""
    return reading_options(click.argument("path", metavar="FILE", type=click.Path(readable=False))(handler))


def reading_options(handler: Handler) -> Handler:
    """Adds the options that `open_source` takes."""
    for option in (
        define_option,
        click.option(
            "-I", "--include", "folders", multiple=True, metavar="DIR", help="Look here for includes."
        ),
        click.option("--target", metavar="TARGET", help="Such as gfx942. By default, the file's own."),
    ):
        handler = option(handler)
    return handler


def locate_source(
    bench: Bench, task: Task, path: str, folders: tuple[str, ...], defines: dict[str, int], **fields: Any
) -> tuple[Location, SourceOptions]:
    location = file_within(bench, bench.locate(path), "assembly", task)
    if location.host == LOCAL:
        folders = tuple(os.path.abspath(os.path.expanduser(folder)) for folder in folders)
    return location, SourceOptions(include_folders=folders, defines=defines, **fields)


def open_source(bench: Bench, task: Task, **options: Any) -> AssemblyFile:
    return open_assembly(bench, *locate_source(bench, task, **options), task)


def launch_options(handler: Handler) -> Handler:
    """Adds the options that `take_launch` takes."""
    for option in (
        click.option("--arg", "arguments", multiple=True, metavar="NAME=VALUE", help="A kernel argument."),
        click.option("--grid", metavar="X[,Y,Z]", help="Workgroups in the grid."),
        click.option("--workgroup-size", metavar="X[,Y,Z]", help="Threads in a workgroup."),
    ):
        handler = option(handler)
    return handler


def take_launch(options: dict[str, Any]) -> LaunchOptions:
    size, grid = options.pop("workgroup_size"), options.pop("grid")
    return LaunchOptions(
        workgroup_size=parse_dimensions(size, "--workgroup-size") if size else None,
        grid=parse_dimensions(grid, "--grid") if grid else None,
        arguments=dict(map(parse_assignment, options.pop("arguments"))),
    )
