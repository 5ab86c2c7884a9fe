import os

import click

from ktui.cli.options import json_option
from ktui.cli.output import print_json, print_table, print_text
from ktui.model.errors import InputError
from ktui.model.text import format_bytes
from ktui.workbench.files.captures import (
    SavedCapture,
    describe_captures,
    older_than,
    remove_captures,
    saved_captures,
)


@click.command("captures")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--older-than", "days", type=click.FloatRange(min=0), metavar="DAYS", help="Only these; 0 is all."
)
@click.option("--remove", is_flag=True, help="Delete those that NAME or --older-than chooses.")
@json_option
def command(names: tuple[str, ...], days: float | None, remove: bool, as_json: bool) -> None:
    """List the profiles and traces that ktui has captured, or remove some."""
    if remove and not names and days is None:
        raise click.UsageError("Name the captures to remove, or give --older-than DAYS.")
    chosen = saved_captures()
    if names:
        chosen = list(dict.fromkeys(_named(chosen, name) for name in names))
    if days is not None:
        chosen = older_than(chosen, days)
    if remove:
        remove_captures(chosen)
    if as_json:
        print_json({"captures": list(map(_record, chosen)), "removed": remove})
    elif remove:
        print_text(f"Removed {describe_captures(chosen)}.")
    elif chosen:
        rows = ((each.when, each.kind, format_bytes(each.size), each.files[0]) for each in chosen)
        print_table(("Made", "Kind", "Size", "Path"), rows, right=(2,))
        print_text(f"\n{describe_captures(chosen)}. `--older-than DAYS --remove` deletes the old ones.")
    else:
        print_text("There are no such captures. `ktui profile` and `ktui trace SCRIPT` make them.")


def _named(captures: list[SavedCapture], name: str) -> SavedCapture:
    for capture in captures:
        if name == capture.name or any(
            name == f.name or os.path.abspath(name) == str(f) for f in capture.files
        ):
            return capture
    raise InputError(f"No capture is named {name}.", "`ktui captures` lists them.")


def _record(capture: SavedCapture) -> dict[str, object]:
    return {
        "name": capture.name,
        "kind": capture.kind,
        "made": capture.when,
        "bytes": capture.size,
        "path": str(capture.files[0]),
        "files": list(map(str, capture.files)),
    }
