import textwrap
from pathlib import Path
from typing import Any

import click

from ktui.cli.options import (
    CommandWithTail,
    force_option,
    json_option,
    make_script,
    script_options,
    subject_argument,
    with_bench,
)
from ktui.cli.output import print_text, progress_task
from ktui.cli.report_output import exit_if_partial, markdown_option, prepare_report, refuse_to_overwrite
from ktui.model.report import CaptureOptions, Report
from ktui.model.script import Script
from ktui.storage.files import read_bytes, write_file
from ktui.workbench import reports
from ktui.workbench.bench import Bench
from ktui.workbench.files.kinds import probe
from ktui.workbench.files.kinds.report import SAVED_SUFFIX
from ktui.workbench.project.subjects import locate_subject
from ktui.workbench.reports.summaries import REPLAY_NOTE

_DEFAULTS = CaptureOptions()
_COUNT = click.IntRange(min=1)


@click.command("profile", cls=CommandWithTail)
@subject_argument("script", "[SUBJECT]", required=False)
@click.option(
    "--strategy",
    type=click.Choice(["conservative", "radical"]),
    default=_DEFAULTS.strategy,
    help="conservative: basic, then detailed. radical: detailed, then full.",
)
@click.option(
    "--stages",
    type=click.Choice(["both", "scan", "deep", "time"]),
    default="both",
    help="Which to run. time takes durations alone, and needs no counters.",
)
@click.option("--top", type=_COUNT, default=_DEFAULTS.top, show_default=True, help="Kernels to take deeply.")
@click.option("--only", multiple=True, metavar="NAME", help="Take this kernel instead; * matches anything.")
@click.option("--launch-limit", type=_COUNT, default=_DEFAULTS.launch_limit, show_default=True)
@click.option(
    "--time-limit", type=_COUNT, default=int(_DEFAULTS.time_limit_seconds), help="Seconds per stage."
)
@click.option("--lock-clocks", is_flag=True, help="Let the profiler hold the clocks at their base rate.")
@click.option("--keep-caches", is_flag=True, help="Rerun the program for each pass, flushing nothing.")
@click.option(
    "-o", "--output", type=click.Path(), help="Also write a .ktui-profile, .md or the tool's own file."
)
@markdown_option
@force_option
@json_option
@script_options
@with_bench
def command(
    bench: Bench,
    script: str | None,
    tail: tuple[str, ...],
    output: str | None,
    markdown: bool,
    force: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Profile a kernel SCRIPT, or any program given after `--`.

    A quick scan of all launches comes first, then a deep capture of the longest kernels.
    """
    refuse_to_overwrite(output, force)
    options = CaptureOptions(
        **{name: flags.pop(name) for name in ("strategy", "stages", "top", "launch_limit")},
        kernels=(*flags.pop("only"), *([flags["kernel"]] if flags["kernel"] and not script else [])),
        lock_clocks=flags.pop("lock_clocks"),
        keep_caches=flags.pop("keep_caches"),
        time_limit_seconds=flags.pop("time_limit"),
    )
    subject = _subject(bench, script, tail, flags)
    own_format = output is None or output.lower().endswith((SAVED_SUFFIX, ".md"))
    with progress_task() as task:
        report = reports.profile(bench, subject, options, task)
        written = output if own_format else None
        show = prepare_report(
            bench, report, task, as_json=as_json, markdown=markdown, output=written, force=force
        )
    if output and not own_format:
        write_file(Path(output), read_bytes(_deepest_file(report), limit=2**34), overwrite=force)
    show()
    if not (as_json or markdown):
        if not options.keep_caches and any(each.figures.get("passes", 0) > 1 for each in report.launches):
            print_text(f"\n{textwrap.fill(REPLAY_NOTE, 100)}")
        print_text(f"\nSaved as {output or report.location}")
    exit_if_partial(report)


def _subject(
    bench: Bench, script: str | None, tail: tuple[str, ...], flags: dict[str, Any]
) -> Script | reports.Program:
    if script:
        subject = locate_subject(bench, script)
        probe(bench, subject.location, limit=0)
        return make_script(subject, tail, **flags)
    if not tail:
        raise click.UsageError("Name a script, or a program after `--`.")
    if flags["settings"] or flags["call"] or flags["target"] or flags["flags"]:
        raise click.UsageError(
            "--set, --call, --flags and --target apply to a file, not to a program after `--`."
        )
    return reports.Program(tail)


def _deepest_file(report: Report) -> Path:
    return Path(report.files[-1] if report.files else report.location.path)
