from typing import Any

import click

from ktui.cli.options import (
    CommandWithTail,
    json_option,
    make_script,
    script_options,
    subject_argument,
    with_bench,
)
from ktui.cli.output import print_json, print_text, progress_task
from ktui.model.errors import SubjectError, UnavailableError
from ktui.model.simulation import InspectionSpec
from ktui.workbench.bench import Bench
from ktui.workbench.correctness.bisection import bisection_lines, bisections_record, is_wrong
from ktui.workbench.correctness.inspection import inspect
from ktui.workbench.project.subjects import locate_subject


@click.command("bisect", cls=CommandWithTail)
@subject_argument("script")
@script_options
@json_option
@with_bench
def command(bench: Bench, script: str, as_json: bool, **options: Any) -> None:
    """Name the first compiler pass whose IR computes something else, or gains a fault.

    If there is none and a device disagrees with the simulator, name the compiler's feature that matters.
    """
    subject = make_script(locate_subject(bench, script), **options)
    with progress_task() as task:
        _, answers = inspect(bench, subject, InspectionSpec("bisect"), task)
    whole = bisections_record(answers)
    records = whole["kernels"]
    if as_json:
        print_json(whole)
    else:
        for record in records:
            print_text(f"{record['name']} · {record['target']} · {record['evidence']}")
            print_text("\n".join(f"  {line}" for line in bisection_lines(record)))
            if record["diff"]:
                print_text(record["diff"].rstrip())
    if any(map(is_wrong, records)):
        raise SystemExit(SubjectError.exit_status)
    if any(record["not_run"] for record in records):
        raise SystemExit(UnavailableError.exit_status)
