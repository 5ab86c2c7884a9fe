"""`ktui share`"""

import os
from pathlib import Path
from typing import Any

import click

from ktui.cli.options import (
    CommandWithTail,
    force_option,
    json_option,
    make_script,
    script_options,
    subject_argument,
    with_bench,
)
from ktui.cli.output import print_json, print_text, progress_task
from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.text import format_bytes, one_line, plural
from ktui.workbench import share
from ktui.workbench.bench import Bench
from ktui.workbench.files.kinds import kind_of, probe
from ktui.workbench.files.kinds.share import SUFFIX
from ktui.workbench.project.subjects import locate_subject
from ktui.workbench.share.listing import PRIVACY


@click.command("share", cls=CommandWithTail)
@subject_argument("paths", "PATHS...", many=True)
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="By default, the first name with .ktui."
)
@click.option("--run", is_flag=True, help="Run each script, so that its checks and times go in.")
@click.option("--reference", metavar="F", help="With --run, a function or expression to check against.")
@click.option("--dry-run", is_flag=True, help="List what would go in, and save nothing.")
@click.option("--extract", type=click.Path(path_type=Path), help="Unpack a .ktui file into this new folder.")
@script_options
@force_option
@json_option
@with_bench
def command(
    bench: Bench,
    paths: tuple[str, ...],
    output: Path | None,
    run: bool,
    dry_run: bool,
    extract: Path | None,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Save scripts, binaries, traces and reports as one .ktui file, or list what one holds.

    A script is compiled, and brings its passes, binary and sweeps. `ktui FILE.ktui` opens the file, with no
    GPU and no compiler. Script arguments follow `--`.
    """
    subjects = [make_script(locate_subject(bench, path), **options) for path in paths]
    locations = [subject.location for subject in subjects]
    if len(locations) == 1 and not output and kind_of(probe(bench, locations[0])) == "share":
        _list(bench, locations[0], extract, as_json)
        return
    if extract:
        raise click.UsageError("--extract takes one .ktui file, and no --output.")
    output = output or Path(Path(locations[0].name).stem + SUFFIX)
    if os.path.lexists(output) and not (force or dry_run):
        raise InputError(f"{output} already exists.", "Choose another name, or pass --force.")
    with progress_task() as task:
        found = share.gather_paths(bench, subjects, run=run, task=task)
    size = None if dry_run else share.save_share(found, output, overwrite=force)
    if as_json:
        print_json(
            {"file": None if dry_run else output.absolute(), "bytes": size, **share.share_record(found)}
        )
        return
    outcome = "Nothing was saved." if size is None else f"Saved {output}, {format_bytes(size)}."
    print_text("\n".join([*share.share_lines(found), PRIVACY, outcome]))


def _list(bench: Bench, location: Location, extract: Path | None, as_json: bool) -> None:
    with progress_task() as task:
        opened = share.open_share(bench, location, task)
    written = share.extract_share(opened, extract) if extract else []
    if as_json:
        print_json({"file": str(location), **share.share_record(opened.share), "extracted": written})
        return
    print_text(one_line(f"{location}, saved {opened.share.saved_at}"))
    print_text("\n".join(share.share_lines(opened.share)))
    if extract:
        print_text(f"Wrote {plural(len(written), 'file')} to {extract}.")
