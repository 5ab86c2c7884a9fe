"""A kernel's register pressure, from its source or its binary."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ktui.analysis.assembly.pressure import counts_at, peak_of, per_thread, relief_for, values_at
from ktui.model.assembly import SourceOptions
from ktui.model.binary import Listing
from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.pressure import Pressure
from ktui.model.task import Task
from ktui.workbench.assembly.files import AssemblyFile, open_assembly
from ktui.workbench.assembly.objects import program_of
from ktui.workbench.bench import Bench
from ktui.workbench.binary import BinaryObject, disassemble, open_binary
from ktui.workbench.binary.launches import Trial
from ktui.workbench.binary.listings import with_tools
from ktui.workbench.binary.survey import KernelSummary, summarise
from ktui.workbench.files.kinds import binary as binary_kind
from ktui.workbench.files.kinds import probe


def find_pressures(
    bench: Bench, location: Location, options: SourceOptions, kernel: str | None, trial: Trial, task: Task
) -> Iterator[Pressure]:
    """For each kernel of assembly or of a binary, or for those whose names hold `kernel`."""
    if binary_kind.recognises(probe(bench, location, limit=0)):
        subject = open_binary(bench, location, task).only(options.target, task)
        functions = {f.name: f for f in (subject.code.kernels if subject.code else ()) if f.size}
        chosen = [functions[name] for name in _chosen(list(functions), kernel, location)]
        for listing in disassemble(bench, subject, chosen, task):
            yield pressure_in_binary(
                bench, subject, listing, summarise(subject, listing.function, trial), task
            )
    else:
        file = open_assembly(bench, location, options, task)
        file.require_instructions()
        for name in _chosen(file.program.kernels, kernel, location):
            yield pressure_in_source(file, name, trial, task)


def pressure_in_source(file: AssemblyFile, kernel: str, trial: Trial, task: Task) -> Pressure:
    dynamic_bytes = trial.dynamic_bytes
    if dynamic_bytes is None and file.cached_launch:
        dynamic_bytes = file.cached_launch.shared
    return file.program.pressure(kernel, task).launched(trial.threads, dynamic_bytes)


def _chosen(names: Sequence[str], kernel: str | None, location: Location) -> list[str]:
    found = [name for name in names if name == kernel] or [name for name in names if (kernel or "") in name]
    if not found:
        hint = f"It has {', '.join(names[:20])}." if names else ""
        raise InputError(f"{location} has no kernel{f' {kernel!r}' if kernel else ''}.", hint)
    return found


def pressure_in_binary(
    bench: Bench, subject: BinaryObject, listing: Listing, summary: KernelSummary | None, task: Task
) -> Pressure:
    """Its waves are those of the launch that `summary` is for."""
    found = _unlaunched(bench, subject, listing, task)
    if summary is None:
        return found
    return found.launched(summary.occupancy.threads if summary.occupancy else None, summary.dynamic_bytes)


def _unlaunched(bench: Bench, subject: BinaryObject, listing: Listing, task: Task) -> Pressure:
    code = subject.code
    assert code
    program = program_of(bench, subject, listing, task)
    if program is None:
        return with_tools(bench, subject, lambda host: code.pressure(host, listing, task))
    if program.is_empty:
        raise InputError(f"{listing.function.name} has no instructions.")
    found = program.pressure(program.kernels[0], task)
    return replace(found, places=[listing.instructions[n - 1].address for n in found.places], in_binary=True)


def index_at(pressure: Pressure, place: int) -> int:
    """The fullest instruction on a line, or the one at an address."""
    totals = per_thread(pressure)
    found = [n for n, own in enumerate(pressure.places) if own == place and pressure.live[n] is not None]
    if not found:
        where = f"{place:#x}" if pressure.in_binary else f"line {place}"
        raise InputError(f"{pressure.kernel} has no instruction that runs at {where}.")
    return max(found, key=totals.__getitem__)


def pressure_record(pressure: Pressure, index: int, every_instruction: bool = False) -> dict[str, Any]:
    """`index` is the instruction whose values are listed."""
    key, relief = "address" if pressure.in_binary else "line", relief_for(pressure)

    def instruction(index: int) -> dict[str, Any]:
        counts = counts_at(pressure, index)
        live = counts and dict(zip((file.title.lower() for file in pressure.files), counts, strict=True))
        return {key: pressure.places[index], "instruction": pressure.texts[index], "live": live}

    record = {
        "name": pressure.kernel,
        "allocated": pressure.allocated,
        "peak": instruction(peak_of(pressure)),
        "at": instruction(index),
        "values": [
            {
                "registers": v.registers,
                "count": v.size,
                "defined_at": [pressure.places[n] for n in v.definitions],
            }
            for v in values_at(pressure, index)
        ],
        "spills": [pressure.places[spill] for spill in pressure.spills],
        "next_wave": relief
        and {
            "registers": relief.registers,
            "must_go": (pressure.allocated or 0) - relief.registers,
            "waves": relief.now.waves,
            "waves_then": relief.then.waves,
            "unit": relief.now.unit,
        },
        "needs_dynamic_shared": pressure.dynamic_bytes is None,
        "notes": list(pressure.caveats),
    }
    if every_instruction:
        record["instructions"] = [instruction(number) for number in range(len(pressure.places))]
    return record
