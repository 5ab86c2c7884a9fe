from dataclasses import replace
from typing import Any

import click

from ktui.cli.assembly_options import launch_options, open_source, source_options, take_launch
from ktui.cli.options import json_option, with_bench
from ktui.cli.output import print_json, print_text, progress_task
from ktui.model.text import one_line, plural
from ktui.workbench.assembly import check_assembly, check_record
from ktui.workbench.assembly.checks import check_verdict, rules_text
from ktui.workbench.bench import Bench
from ktui.workbench.binary.launches import parse_trial


@click.command("check")
@source_options
@click.option(
    "--entry-mode", type=click.IntRange(0, 2), default=0, help="The dependency mode at the kernel's entry."
)
@click.option("--strict", is_flag=True, help="Ask for every wait that the newest LLVM would put in.")
@click.option("--dynamic-shared", metavar="BYTES", help="The LDS that the launch adds, as in 64K.")
@launch_options
@json_option
@with_bench
def command(bench: Bench, as_json: bool, **options: Any) -> None:
    """Check assembly or a code object for missing waits, s_nops and barriers, and for overruns.

    Exits with 1 unless the verdict is `checked`, and with 2 if FILE holds no instructions.
    """
    dynamic_bytes = parse_trial(None, options.pop("dynamic_shared"), None).dynamic_bytes
    launch = replace(take_launch(options), dynamic_bytes=dynamic_bytes)
    with progress_task() as task:
        file = open_source(bench, task, assembles_at_once=True, **options)
        file.require_instructions()
        report = check_assembly(file, task, launch)
    if as_json:
        print_json(check_record(report))
    else:
        name = one_line(file.location.name)
        for problem in (*report.findings, *report.gaps):
            label = "unchecked" if problem in report.gaps else problem.severity
            print_text(
                f"{name}:{problem.line}: {label}: {problem.title}{' (assumed)' if problem.assumed else ''}"
            )
            instruction = problem.instruction + (f"  ({problem.written_at})" if problem.written_at else "")
            print_text("\n".join(f"    {text}" for text in (instruction, problem.action) if text))
        for note in report.notes:
            print_text(f"note: {note}")
        print_text(rules_text(report))
        print_text(f"{check_verdict(report)} ({report.target}, {plural(report.instructions, 'instruction')})")
    if report.status != "checked":
        raise SystemExit(1)
