from typing import Any

import click

from ktui.cli.builds import build_on_every_save, build_once, watch_option
from ktui.cli.options import (
    CommandWithTail,
    json_option,
    make_script,
    script_options,
    subject_argument,
    with_bench,
)
from ktui.cli.output import progress_task
from ktui.workbench.bench import Bench
from ktui.workbench.correctness.runs import with_small_sizes
from ktui.workbench.kernel.verdict import exit_status
from ktui.workbench.project.subjects import locate_subject


@click.command("run", cls=CommandWithTail)
@subject_argument("script")
@click.option("--reference", metavar="F", help="A function or expression to check the kernel against.")
@click.option("--small", is_flag=True, help="Check it on the CPU, with smaller sizes in place of its own.")
@watch_option
@script_options
@json_option
@with_bench
def command(bench: Bench, script: str, small: bool, watch: bool, as_json: bool, **options: Any) -> None:
    """Run a script, then check and time its kernels. With no device, check them on the CPU."""
    request = make_script(locate_subject(bench, script), **options)
    if small:
        with progress_task() as task:
            request = with_small_sizes(bench, request, task)
    if watch:
        build_on_every_save(bench, request, run=True, as_json=as_json)
        return
    raise SystemExit(exit_status(build_once(bench, request, run=True, as_json=as_json)))
