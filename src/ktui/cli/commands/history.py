import sys

import click

from ktui.cli.options import json_option, subject_argument, with_bench
from ktui.cli.output import print_json, print_text, progress_task
from ktui.model.errors import InputError
from ktui.model.history import Version
from ktui.model.script import Script
from ktui.model.text import plain_text, printable
from ktui.workbench.bench import Bench
from ktui.workbench.history import restoring
from ktui.workbench.history.comparing import compare_versions
from ktui.workbench.history.keeping import find_version, require_versions
from ktui.workbench.history.records import history_record
from ktui.workbench.history.wording import history_text
from ktui.workbench.project.subjects import locate_subject


@click.command("history")
@subject_argument("subject")
@click.option("--compare", nargs=2, type=int, metavar="A B", help="Show what differs between two versions.")
@click.option("--restore", type=int, metavar="N", help="Put that version's text back, after asking.")
@click.option("--yes", is_flag=True, help="Restore without asking.")
@json_option
@with_bench
def command(
    bench: Bench, subject: str, compare: tuple[int, int] | None, restore: int | None, yes: bool, as_json: bool
) -> None:
    """List every version of a subject that was run, compare two, or restore one. It runs nothing."""
    if compare and restore is not None:
        raise click.UsageError("Give --compare or --restore, not both.")
    script = locate_subject(bench, subject)
    versions = require_versions(script)
    if restore is not None:
        _restore(bench, script, find_version(versions, restore), yes, as_json)
    elif compare:
        before, after = (find_version(versions, number) for number in compare)
        with progress_task() as task:
            found = compare_versions(bench, script, before, after, task)
        if as_json:
            print_json(found.record())
        else:
            print_text("\n".join(map(plain_text, found.lines())))
    elif as_json:
        print_json(history_record(script, versions))
    else:
        print_text(history_text(versions))


def _restore(bench: Bench, script: Script, version: Version, is_agreed: bool, as_json: bool) -> None:
    plan = restoring.plan_restoration(bench, script, version)
    if not (is_agreed or sys.stdin.isatty()):
        raise InputError(
            f"That would replace {plan.files}, and there is no terminal to ask on.", "Pass --yes."
        )
    if not (is_agreed or click.confirm(printable(plan.question), err=True)):
        raise InputError("Nothing was restored.")
    kept = restoring.restore(bench, plan)
    if as_json:
        files = [one.location.path for one in plan.documents]
        print_json({"restored": version.number, "files": files, "replaced_version": kept})
    else:
        print_text(f"Restored version {version.number} in {plan.files}. What it replaced is version {kept}.")
