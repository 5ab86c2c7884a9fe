from typing import Any

import click

from ktui.cli.builds import build_on_every_save, build_once, print_build, watch_option
from ktui.cli.options import (
    CommandWithTail,
    json_option,
    make_script,
    script_options,
    subject_argument,
    with_bench,
)
from ktui.cli.output import print_text
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.verdict import exit_status
from ktui.workbench.project.subjects import locate_subject


@click.command("compile", cls=CommandWithTail)
@subject_argument("script")
@click.option("--source", is_flag=True, help="Print the generated source too.")
@watch_option
@script_options
@json_option
@with_bench
def command(bench: Bench, script: str, source: bool, watch: bool, as_json: bool, **options: Any) -> None:
    """Compile a script's kernels, with launches stubbed. Script arguments follow `--`."""
    request = make_script(locate_subject(bench, script), **options)
    if watch:
        build_on_every_save(bench, request, run=False, as_json=as_json)
        return
    build = build_once(bench, request, run=False)
    print_build(build, False, as_json)
    for kernel in build.kernels:
        if source and kernel.source and not as_json:
            print_text(f"\n{kernel.source.text}")
    raise SystemExit(exit_status(build))
