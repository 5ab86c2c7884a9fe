"""`ktui tune`"""

from dataclasses import replace
from typing import Any

import click

from ktui.analysis.tuning.ranking import group_failures, in_order
from ktui.cli.options import CommandWithTail, flags_option, json_option, subject_argument, with_bench
from ktui.cli.output import print_json, print_table, print_text, progress_task
from ktui.model.text import plural
from ktui.model.tuning import Sweep
from ktui.workbench.bench import Bench
from ktui.workbench.project.subjects import locate_subject
from ktui.workbench.tuning.options import SweepOptions, split_list
from ktui.workbench.tuning.records import (
    conclusion,
    group_cause,
    standings,
    sweep_failed,
    sweep_record,
    tally,
)
from ktui.workbench.tuning.space import parse_axes
from ktui.workbench.tuning.sweep import run_sweep
from ktui.workbench.tuning.table import figures, setting, status_text


@click.command("tune", cls=CommandWithTail)
@subject_argument("script")
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=V1,V2", help="Values to try. By default, @autotune's."
)
@click.option("--kernel", metavar="NAME", help="The jit function to sweep.")
@click.option("--kernel-index", type=click.IntRange(0), metavar="N", help="The Nth kernel built, from 0.")
@click.option("--target", metavar="TARGET", help="Such as sm_90a, gfx942, ascend or cpu.")
@click.option("--compile-only", is_flag=True, help="Only say whether each config fits.")
@click.option("--reference", metavar="F", help="A function or expression to check against.")
@click.option("--call", metavar="EXPR", help="Build a kernel in a module that builds none.")
@click.option("--hosts", default="", metavar="A,B", help="Spread over these hosts.")
@click.option("--devices", default="", metavar="0,1|all", help="Spread over these devices of each host.")
@click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Configs to compile at once per host."
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    metavar="SECONDS",
    help="For one config to run.",
)
@click.option("--fresh", is_flag=True, help="Measure again what the store already has.")
@flags_option
@json_option
@with_bench
def command(
    bench: Bench,
    script: str,
    tail: tuple[str, ...],
    settings: tuple[str, ...],
    hosts: str,
    devices: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Try a kernel with many configs, and find the fastest that is right.

    Script arguments follow `--`. A sweep that was killed resumes where it stopped.
    """
    own = {name: options.pop(name) for name in ("kernel", "target", "reference", "call", "flags")}
    asked = SweepOptions(
        parse_axes(settings), hosts=split_list(hosts), devices=split_list(devices), **options
    )
    with progress_task() as task:
        sweep = run_sweep(bench, replace(locate_subject(bench, script), args=tail, **own), asked, task)
    if as_json:
        print_json(sweep_record(sweep))
    else:
        _print_sweep(sweep)
    if sweep_failed(sweep):
        raise click.exceptions.Exit(1)


def _print_sweep(sweep: Sweep) -> None:
    names, shown, standing = list(sweep.baseline.config), figures(sweep), standings(sweep.rows)
    print_text(setting(sweep))
    rows = [
        (
            *(str(trial.config.get(name)) for name in names),
            status_text(trial),
            *(figure.text(trial) for figure in shown),
            " ".join(filter(None, (standing.get(trial.key), "baseline" if trial is sweep.baseline else ""))),
        )
        for trial in in_order(sweep.rows)
    ]
    headings = (*names, "status", *(figure.title for figure in shown), "")
    print_table(headings, rows, right=[i for i in range(len(headings) - 1) if i != len(names)])
    print_text()
    for group in group_failures(sweep.rows):
        where = f", at line {line}" if (line := group.trials[0].line) else ""
        print_text(f"{group.status}, {plural(len(group.trials), 'config')}{where}. {group_cause(group)}")
    reasons = dict.fromkeys(f"Not run: {t.cause}" for t in sweep.rows if t.status == "compiled" and t.cause)
    for text in (*reasons, *sweep.notes, tally(sweep), conclusion(sweep)):
        print_text(text)
