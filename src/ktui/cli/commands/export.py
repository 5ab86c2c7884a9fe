"""`ktui export`"""

from pathlib import Path

import click

from ktui.cli.options import force_option, json_option, subject_argument, with_bench
from ktui.cli.output import print_json, print_text
from ktui.model.text import plural
from ktui.storage.files import write_file
from ktui.workbench.bench import Bench
from ktui.workbench.project.subjects import locate_subject
from ktui.workbench.tuning.history import stored_studies
from ktui.workbench.tuning.records import ExportFormat, export_record, export_text, format_for


@click.command("export")
@subject_argument("script")
@click.option("--kernel", metavar="NAME", help="Only this kernel's sweeps.")
@click.option("--format", type=click.Choice(["csv", "json"]), help="By default the output's suffix, or CSV.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="By default, standard output.")
@force_option
@json_option
@with_bench
def command(
    bench: Bench,
    script: str,
    kernel: str | None,
    format: ExportFormat | None,
    output: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Write a script's stored tuning results as CSV or JSON."""
    studies = stored_studies(bench, locate_subject(bench, script).location, kernel)
    text = export_text(studies, format or format_for(str(output)))
    if output:
        write_file(output, text, overwrite=force)
    if as_json:
        print_json(export_record(studies))
    elif output:
        print_text(f"Wrote {plural(sum(len(study.trials) for study in studies), 'trial')} to {output}.")
    else:
        print_text(text.replace("\r\n", "\n").removesuffix("\n"))
