"""`ktui tolerance`"""

import click

from ktui.cli.options import json_option, with_bench
from ktui.cli.output import print_json, print_text, progress_task
from ktui.model.text import plain_text
from ktui.workbench.bench import Bench
from ktui.workbench.correctness.tolerance import model_tolerance, tolerance_lines, tolerance_record


@click.command("tolerance")
@click.option("--dtype", required=True, metavar="TYPE", help="Of the inputs: fp8, fp16, bf16, tf32 or fp32.")
@click.option("--accum", default="fp32", show_default=True, metavar="TYPE", help="Of the accumulator.")
@click.option("-k", "-K", "length", type=int, required=True, metavar="K", help="The length of the reduction.")
@json_option
@with_bench
def command(_: Bench, dtype: str, accum: str, length: int, as_json: bool) -> None:
    """Say how much error rounding explains in a reduction."""
    with progress_task() as task:
        report = model_tolerance(dtype, accum, length, task)
    if as_json:
        print_json(tolerance_record(report))
        return
    for line in tolerance_lines(report):
        print_text(plain_text(line))
