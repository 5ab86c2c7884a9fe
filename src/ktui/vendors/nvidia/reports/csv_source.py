"""Reads ncu's CSV export of the source page: an instruction per row, and no times."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ktui.analysis.spreadsheet import number_reader, read_rows
from ktui.model.errors import InputError
from ktui.model.report import Details, Launch, Metric
from ktui.vendors.nvidia.reports import SOURCE_CSV_HEADER, names
from ktui.vendors.nvidia.reports.csv_labels import bare_name
from ktui.vendors.nvidia.reports.instructions import LANGUAGES, read_instructions
from ktui.vendors.nvidia.reports.launch import complete

_COLUMNS = {
    "# Samples": "smsp__pcsamp_sample_count",
    "Instructions Executed": "inst_executed",
    "Predicated-On Thread Instructions Executed": "thread_inst_executed_true",
    "L1 Wavefronts Shared": names.FIGURES["shared_wavefronts"][0],
    "L1 Wavefronts Shared Ideal": names.INGREDIENTS["ideal_wavefronts"][0],
    "L2 Theoretical Sectors Global": names.FIGURES["global_sectors"][0],
    "L2 Theoretical Sectors Global Ideal": names.INGREDIENTS["ideal_sectors"][0],
    "L2 Theoretical Sectors Local": names.INGREDIENTS["local_sectors"][0],
}
_STALL = re.compile(r"stall_(\w+)")
_SHORT_REASONS = {
    "long_sb": "long_scoreboard",
    "short_sb": "short_scoreboard",
    "lg": "lg_throttle",
    "mio": "mio_throttle",
    "tex": "tex_throttle",
    "math": "math_pipe_throttle",
    "no_inst": "no_instruction",
    "imc": "imc_miss",
    "dispatch": "dispatch_stall",
    "sleep": "sleeping",
}
_ADDRESS = re.compile(r"0x[\da-fA-F]{1,16}")
_OPCODE = re.compile(r"(?:@!?\w+\s+)?([A-Z]\w*)")


def parse(text: str) -> tuple[Launch, ...]:
    kernels: list[tuple[str, list[dict[str, str]]]] = []
    header: list[str] = []
    for row in read_rows(text, SOURCE_CSV_HEADER):
        if row[0] == "Kernel Name" and len(row) > 1:
            kernels.append((row[1], []))
        elif "Address" in row[:2] and "Source" in row:
            header = row
        elif kernels and _ADDRESS.fullmatch(
            (cells := dict(zip(header, row, strict=False))).get("Address", "")
        ):
            kernels[-1][1].append(cells)
    if not any(rows for _, rows in kernels):
        raise InputError(
            "This export of ncu's source page has no SASS rows.",
            "Export with `--page source --print-source sass`, or with `--page raw`.",
        )
    return tuple(_launch(index, *kernel) for index, kernel in enumerate(each for each in kernels if each[1]))


def _launch(index: int, signature: str, rows: Sequence[dict[str, str]]) -> Launch:
    number = number_reader(cell for row in rows for cell in row.values())
    columns = {title: name for title, name in _COLUMNS.items() if title in rows[0]}
    for stall in filter(None, map(_STALL.fullmatch, rows[0])):
        columns[stall[0]] = f"smsp__pcsamp_warps_issue_stalled_{_SHORT_REASONS.get(stall[1], stall[1])}"
    counts = {name: [int(number(row.get(title, "")) or 0) for row in rows] for title, name in columns.items()}
    listed = [(int(row["Address"], 16), row.get("Source", ""), "", None, 0) for row in rows]
    instructions = read_instructions(listed, counts)
    opcodes: dict[str, float] = {}
    for instruction in instructions:
        if opcode := _OPCODE.match(instruction.text):
            opcodes[opcode[1]] = opcodes.get(opcode[1], 0) + (instruction.executed or 0)
    totals = {name: sum(each) for name, each in counts.items()}
    launch = complete(Launch(index, bare_name(signature), signature, opcodes=opcodes), totals)
    metrics = {name: Metric(total) for name, total in totals.items()}
    return replace(launch, details=Details(metrics, (), tuple(instructions), languages=LANGUAGES))
