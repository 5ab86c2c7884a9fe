"""`ktui freeze`"""

from pathlib import Path

import click

from ktui.cli.options import force_option, json_option, subject_argument, with_bench
from ktui.cli.output import print_json, print_table, print_text
from ktui.model.tuning import format_config
from ktui.storage.files import write_file
from ktui.workbench.bench import Bench
from ktui.workbench.project.subjects import locate_subject
from ktui.workbench.tuning.freeze import freeze_configs, frozen_record
from ktui.workbench.tuning.steps import note_frozen


@click.command("freeze")
@subject_argument("script")
@click.option("--kernel", metavar="NAME", help="By default the one swept last.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="By default, standard output.")
@force_option
@json_option
@with_bench
def command(
    bench: Bench, script: str, kernel: str | None, output: Path | None, force: bool, as_json: bool
) -> None:
    """Write the best config for each swept shape as a Python module."""
    frozen = freeze_configs(bench, locate_subject(bench, script).location, kernel)
    if output:
        write_file(output, frozen.module, overwrite=force)
        note_frozen(frozen, str(output))
    if as_json:
        print_json({**frozen_record(frozen), "output": output and output.resolve(), "module": frozen.module})
        return
    if output:
        rows = [
            (format_config(e["shape"]), format_config(e["config"]), e["median_ms"], e["checked"])
            for e in frozen.entries
        ]
        print_table(("shape", "config", "ms", "checked"), rows, right=(2,))
        print_text(f"Wrote {output}, for {frozen.study.device}.")
    else:
        print_text(frozen.module.rstrip())
    for note in frozen.notes:
        click.echo(note, err=True)
