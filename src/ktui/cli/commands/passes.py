from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from ktui.analysis.passes.steps import first_parting, steps_of
from ktui.cli.options import (
    CommandWithTail,
    json_option,
    make_script,
    script_options,
    subject_argument,
    with_bench,
)
from ktui.cli.output import print_json, print_table, print_text, progress_task
from ktui.model.kernel import Kernel
from ktui.model.text import format_seconds, plain_text, printable
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.failures import describe_failure, failure_record
from ktui.workbench.kernel.summary import warning_lines
from ktui.workbench.passes import queries
from ktui.workbench.passes.queries import passes_changed
from ktui.workbench.project.subjects import locate_subject, with_subject
from ktui.workbench.project.tests import no_kernel_error

Record = dict[str, Any]


@click.command("passes", cls=CommandWithTail)
@subject_argument("path", "SUBJECT|DUMP")
@click.option("--pass", "wanted", metavar="NAME", help="Print this pass's diff: NAME, NAME#2 or a number.")
@click.option("--diff", "all_diffs", is_flag=True, help="Print every diff.")
@click.option("--find", metavar="TEXT", help="List the passes where TEXT, or `barriers`, comes and goes.")
@click.option("--against", metavar="SUBJECT|DUMP", help="Compare with that build, pass by pass.")
@click.option("--run", default=1, metavar="N", help="Of a dump with several runs, the Nth newest.")
@click.option("--llvm", is_flag=True, help="Also print the passes in LLVM's dialect and LLVM's own: slow.")
@script_options
@json_option
@with_bench
def command(
    bench: Bench,
    path: str,
    wanted: str | None,
    all_diffs: bool,
    find: str | None,
    against: str | None,
    run: int,
    llvm: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """List the compiler passes of a script or an IR dump, and what each changed."""
    script = replace(make_script(locate_subject(bench, path), **options), llvm_passes=llvm)
    with progress_task() as task:
        build = queries.load_passes(bench, script, run=run, task=task)
        other = against and queries.load_passes(
            bench, with_subject(script, locate_subject(bench, against)), task=task
        )
    kernels = [kernel for kernel in build.kernels if kernel.name == script.kernel] or build.kernels
    failure = next((kernel.error for kernel in kernels if kernel.error), build.error)
    if not (kernels or failure):
        raise no_kernel_error(bench, build)
    reports = [
        _report(kernel, queries.counterpart(other, kernel) if other else None, wanted, find)
        for kernel in kernels
    ]
    records = [record for _, found in reports for record in found]
    if wanted and not (records or failure or find):
        raise queries.no_such_pass([step for kernel in kernels for step in steps_of(kernel)], wanted)
    if as_json:
        summaries = [summary for summary, _ in reports]
        print_json({"passes": records, "kernels": summaries, "error": failure_record(failure)})
    else:
        for summary, found in reports:
            print_text(f"{summary['name']} · {summary['target']} · {summary['summary']}")
            (_print_diffs if wanted or all_diffs else _print_list)(found)
    warnings = [plain_text(line) for one in build.kernels for line in warning_lines(one)]
    for message in (*warnings, *build.notes, *([describe_failure(failure)] if failure else [])):
        click.echo(f"ktui: {printable(message)}", err=True)
    click.get_current_context().exit(1 if failure else 0)


def _report(
    kernel: Kernel, base: Kernel | None, wanted: str | None, find: str | None
) -> tuple[Record, list[Record]]:
    summary: Record = {"name": kernel.name, "target": kernel.target}
    summary["warnings"] = [vars(warning) for warning in kernel.warnings]
    if base:
        steps = queries.compare_kernels(base, kernel)
        parting = first_parting(steps)
        summary |= {"summary": queries.describe_parting(steps), "parts_at": parting and parting.label}
    else:
        steps = steps_of(kernel)
        summary["summary"] = passes_changed(kernel)
    if wanted:
        steps = queries.select_steps(steps, wanted)
    if find and base:
        found, summary["summary"] = queries.find_in_both(steps, find)
        return summary, [queries.sighting_record(kernel, sighting) for sighting in found]
    if find:
        found = [sighting for sighting in queries.find_text(kernel, find) if sighting.step in steps]
        summary["summary"] = f"{find} {'comes and goes here' if found else 'never occurs'}"
        return summary, [queries.sighting_record(kernel, sighting) for sighting in found]
    return summary, [queries.step_record(kernel, step) for step in steps if base or step.kind == "pass"]


def _print_list(records: Sequence[Record]) -> None:
    def row(record: Record) -> list[object]:
        note = (
            "failed"
            if record["failed"]
            else {"before": "other build only", "after": "this build only"}.get(record.get("only_in", ""), "")
        )
        if record["added"] is None:
            note = "not printed: see --llvm"
        if "event" in record:
            note = f"{record['event']}: {record['lines_before']} → {record['lines_after']} lines"
        seconds = None if record["seconds"] is None else format_seconds(record["seconds"])
        return [record["number"], record["name"], record["added"], record["removed"], seconds, note]

    if records:
        print_table(["#", "pass", "added", "removed", "time", ""], map(row, records), right=(0, 2, 3, 4))


def _print_diffs(records: Sequence[Record]) -> None:
    for record in records:
        title = " ".join(str(part) for part in (record["number"], record["name"]) if part is not None)
        if record["failed"]:
            print_text(f"=== {title} failed on this input\n{record['input']}")
        elif record["diff"]:
            print_text(f"--- {title} (before)\n+++ {title} (after)\n{record['diff'].rstrip()}")
        elif record["added"] is None:
            print_text(f"=== {title} was not printed: see --llvm")
        else:
            print_text(f"=== {title} changed nothing")
