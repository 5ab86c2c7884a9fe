import os
import posixpath
import shlex

import click

from ktui.cli.options import define_option, force_option, json_option, with_bench
from ktui.cli.output import print_json, print_text, progress_task
from ktui.model.assembly import SourceOptions
from ktui.model.location import LOCAL, Location
from ktui.model.text import format_bytes
from ktui.workbench.assembly import open_assembly
from ktui.workbench.bench import Bench
from ktui.workbench.binary import assemble_file, assembled_record


@click.command("asm")
@click.argument("file", type=click.Path(readable=False))
@click.option("-o", "--output", type=click.Path(readable=False), help="By default, FILE with the suffix .co.")
@click.option("--target", metavar="TARGET", help="Instead of the one that the source names.")
@click.option("-I", "include_folders", multiple=True, metavar="FOLDER", help="Look for includes here too.")
@define_option
@force_option
@json_option
@with_bench
def command(
    bench: Bench,
    file: str,
    output: str | None,
    target: str | None,
    include_folders: tuple[str, ...],
    defines: dict[str, int],
    force: bool,
    as_json: bool,
) -> None:
    """Assemble and link a code object."""
    source = bench.locate(file)
    beside = Location(posixpath.splitext(source.path)[0] + ".co", source.host)
    destination = bench.locate_output(output, source) if output else beside
    with progress_task() as task:
        built = assemble_file(
            bench,
            source,
            destination,
            target=target,
            include_folders=include_folders,
            defines=defines,
            overwrite=force,
            task=task,
        )
        warnings = []
        if built.data is not None:
            folders = (
                tuple(map(os.path.abspath, include_folders)) if source.host == LOCAL else include_folders
            )
            options = SourceOptions(built.target, folders, defines)
            overruns = open_assembly(bench, source, options, task).program.overruns(task)
            warnings = [
                f"{source}:{found.line}: warning: {found.title}. {found.action}" for found in overruns
            ]
    if as_json:
        written = None if built.data is None else str(destination)
        print_json({**assembled_record(built), "file": written, "warnings": warnings})
    else:
        print_text("\n".join([*(f"$ {shlex.join(argv)}" for argv in built.commands), built.output]).rstrip())
        for error in built.errors:
            # An error in a macro, an include or the link has not been shown at its own line yet.
            if error.line and f":{error.line}:{error.column}: error" not in built.output:
                print_text(f"{source}:{error.line}: error: {error.message}")
        for warning in warnings:
            print_text(warning)
        if built.data is not None:
            print_text(f"Wrote {destination} for {built.target}, {format_bytes(len(built.data))}.")
    if built.data is None:
        raise SystemExit(1)
