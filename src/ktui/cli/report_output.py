"""What the `profile`, `report` and `diff` commands share."""

from collections.abc import Callable
from pathlib import Path

import click

from ktui.cli.output import print_json, print_text
from ktui.model.errors import InputError
from ktui.model.report import Report
from ktui.model.task import Task
from ktui.model.text import printable
from ktui.storage.files import write_file
from ktui.workbench import reports
from ktui.workbench.bench import Bench
from ktui.workbench.files.kinds.report import SAVED_SUFFIX

markdown_option = click.option("--markdown", is_flag=True, help="Print Markdown.")


def refuse_to_overwrite(output: str | None, force: bool) -> None:
    """Called before the work, so that none is wasted."""
    if output and not force and Path(output).exists():
        raise InputError(f"{output} already exists.", "Choose another name, or pass --force.")
    if output and not Path(output).absolute().parent.is_dir():
        raise InputError(f"Cannot write {output}: its folder does not exist.")


def prepare_report(
    bench: Bench,
    report: Report,
    task: Task,
    *,
    as_json: bool,
    markdown: bool,
    output: str | None,
    force: bool,
) -> Callable[[], None]:
    """Does the slow part and writes `output`. Returns the function that prints, once progress has cleared."""
    analyses = reports.analyze_report(bench, report, task)
    if output:
        packed = output.lower().endswith(SAVED_SUFFIX)
        content = (
            reports.pack_report(bench, report, task) if packed else reports.report_markdown(report, analyses)
        )
        write_file(Path(output), content, overwrite=force)
    if as_json:
        return lambda: print_json(reports.report_record(report, analyses))
    return lambda: print_text(
        (reports.report_markdown if markdown else reports.report_summary)(report, analyses)
    )


def exit_if_partial(*shown: Report) -> None:
    partial = [report for report in shown if report.partial]
    for report in partial:
        click.echo(printable(f"ktui: {report.location} is partial. {report.partial}"), err=True)
    if partial:
        raise click.exceptions.Exit(InputError.exit_status)
