from typing import Any

import click

from ktui.analysis.assembly.pressure import counts_at, peak_of, values_at
from ktui.cli.assembly_options import locate_source, source_options
from ktui.cli.options import json_option, with_bench
from ktui.cli.output import print_json, print_table, print_text, progress_task
from ktui.model.errors import InputError
from ktui.model.pressure import Pressure
from ktui.model.text import one_line, plain_text
from ktui.workbench.assembly.pressure import find_pressures, index_at, pressure_record
from ktui.workbench.assembly.settings import parse_number
from ktui.workbench.bench import Bench
from ktui.workbench.binary.launches import parse_trial
from ktui.workbench.binary.pressure_text import counts_text, definition_cells, place_text, summary_lines


@click.command("registers")
@source_options
@click.option("--kernel", metavar="TEXT", help="Only the kernels whose names hold this.")
@click.option("--at", metavar="PLACE", help="List the values at this line or address, not at the peak.")
@click.option("--all", "everything", is_flag=True, help="Also give the counts beside every instruction.")
@click.option("--dynamic-shared", metavar="BYTES", help="For the waves: what the launch adds, as in 64K.")
@click.option("--threads", metavar="N", help="For the waves: threads in a block.")
@json_option
@with_bench
def command(
    bench: Bench, kernel: str | None, at: str | None, everything: bool, as_json: bool, **options: Any
) -> None:
    """Show a kernel's register pressure: its peak, the values live there, and what would gain a wave.

    FILE is AMDGPU assembly, a code object or a cubin.
    """
    place = parse_number(at, "--at") if at else None
    trial = parse_trial(options.pop("threads"), options.pop("dynamic_shared"), None)
    with progress_task() as task:
        pressures = list(find_pressures(bench, *locate_source(bench, task, **options), kernel, trial, task))
    if place is None:
        chosen = [(pressure, peak_of(pressure)) for pressure in pressures]
    else:
        chosen = [(pressure, index_at(pressure, place)) for pressure in pressures if place in pressure.places]
    if not chosen:
        raise InputError(f"No kernel has an instruction at {at}.")
    if as_json:
        print_json(
            {"kernels": [pressure_record(*pair, everything) for pair in chosen], "evidence": "estimated"}
        )
        return
    for number, (pressure, index) in enumerate(chosen):
        print_text(("\n" if number else "") + one_line(pressure.kernel))
        _print_kernel(pressure, index, everything)


def _print_kernel(pressure: Pressure, index: int, everything: bool) -> None:
    for spans in summary_lines(pressure):
        print_text(f"  {plain_text(spans)}")
    print_text(f"\n{counts_text(pressure, index)} at {place_text(pressure, index)}: {pressure.texts[index]}")
    rows = ((v.size, v.registers, *definition_cells(pressure, v)) for v in values_at(pressure, index))
    print_table(("count", "registers", "defined at", "by"), rows, right=(0,))
    if everything:
        titles = [file.title for file in pressure.files]
        counted = (
            (*(counts_at(pressure, n) or [None] * len(titles)), place_text(pressure, n), text)
            for n, text in enumerate(pressure.texts)
        )
        print_text("")
        print_table((*titles, "at", "instruction"), counted, right=range(len(titles)))
