from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from ktui.cli.assembly_options import launch_options, open_source, reading_options, take_launch
from ktui.cli.options import CommandWithTail, json_option, make_script, subject_argument, with_bench
from ktui.cli.output import print_json, print_table, print_text, progress_task
from ktui.languages.registry import is_program
from ktui.model.layout import Access, Layout
from ktui.model.subject import MODULE_PREFIX, TEST_SEPARATOR
from ktui.model.text import plain_text
from ktui.workbench.assembly import find_layouts, layout_record
from ktui.workbench.assembly.layouts import (
    access_lines,
    chosen_accesses,
    launch_text,
    verdict_span,
    with_fixes,
)
from ktui.workbench.assembly.settings import parse_dimensions
from ktui.workbench.bench import Bench

_IN_FULL = 12
"""More accesses than this make a table."""


@click.command("layout", cls=CommandWithTail)
@subject_argument("path", "FILE")
@reading_options
@click.option("--kernel", metavar="NAME", help="Only this kernel.")
@click.option("--line", type=click.IntRange(1), metavar="N", help="Only the accesses on this line.")
@click.option("--all", "everything", is_flag=True, help="All accesses, even if some are marked.")
@launch_options
@click.option("--workgroup", default="0", metavar="X[,Y,Z]", help="The workgroup to run.")
@click.option(
    "--iteration", type=click.IntRange(0), default=0, metavar="N", help="Of an access in a loop, from 0."
)
@click.option("--addresses", is_flag=True, help="With --json, list every thread's address.")
@click.option("--call", metavar="EXPR", help="Of a script: build a kernel in a module that builds none.")
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Of a script: override a jit argument."
)
@json_option
@with_bench
def command(
    bench: Bench,
    kernel: str | None,
    line: int | None,
    everything: bool,
    addresses: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Show where each thread's LDS and global accesses land, with bank conflicts and coalescing.

    FILE is assembly or a code object. If lines such as `print "layout lds"` mark accesses, only those show.
    It may also be a script, whose tiles' layouts are shown too.
    """
    for_script = {name: options.pop(name) for name in ("call", "settings", "tail")}
    path = options["path"]
    if (
        path.startswith(MODULE_PREFIX)
        or path.partition(TEST_SEPARATOR)[0].endswith(".py")
        or is_program(path)
    ):
        from ktui.cli.tile_layouts import show_tile_layouts
        from ktui.workbench.project.subjects import locate_subject

        subject = locate_subject(bench, path)
        show_tile_layouts(
            bench, make_script(subject, kernel=kernel, target=options["target"], **for_script), line, as_json
        )
        return
    if any(for_script.values()):
        raise click.UsageError("--call, --set and arguments after `--` are for a script.")
    launch = replace(
        take_launch(options),
        iteration=options.pop("iteration"),
        workgroup=parse_dimensions(options.pop("workgroup"), "--workgroup", lowest=0),
    )
    with progress_task() as task:
        file = open_source(bench, task, **options)
        layouts = find_layouts(file, launch, kernel, task)
    if as_json:
        print_json(layout_record(file, layouts, line, everything, addresses))
        return
    pairs = chosen_accesses(layouts, line, everything)
    for layout in layouts:
        if own := [pair for pair in pairs if pair[0] is layout]:
            print_text(f"{layout.kernel}: {launch_text(layout)}")
            (_print_in_full if len(pairs) <= _IN_FULL else _print_briefly)(own)
    if not pairs:
        print_text("There are no LDS or global accesses.")
    if needs := dict.fromkeys(name for _, access in pairs for name in access.needs):
        print_text(f"\nArguments that matter: {' '.join(f'--arg {name}=N' for name in needs)}")
    if any(layout.needs_shape for layout in layouts):
        print_text("\nGive the workgroup's shape, as in --workgroup-size 16,16.")
    for fault in filter(None, (file.program.guess, *file.program.faults)):
        print_text(f"warning: {fault}")


def _print_in_full(pairs: Sequence[tuple[Layout, Access]]) -> None:
    for layout, access, fixes in with_fixes(pairs):
        print_text(f"\nline {access.line}: {access.instruction}")
        for spans in access_lines(layout, access, fixes):
            print_text("  " + plain_text(spans))


def _print_briefly(pairs: Sequence[tuple[Layout, Access]]) -> None:
    rows = (
        (a.line, a.space, a.instruction.split()[0], verdict_span(layout, a)[0], a.reason or a.formula)
        for layout, a in pairs
    )
    print_table(("line", "space", "instruction", "result", "address (--line N says more)"), rows, right=(0,))
