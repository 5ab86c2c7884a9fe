"""Reads ncu's CSV export of the source page: an instruction per row, and no times."""

import itertools
import re
from dataclasses import dataclass, field, replace

from ktui.formats.spreadsheet import NumberReader, number_reader, read_rows
from ktui.model.errors import InputError
from ktui.model.kernel_names import bare_name
from ktui.model.report import Details, Launch, Metric
from ktui.vendors.nvidia.reports import names
from ktui.vendors.nvidia.reports.headers import SOURCE_CSV_HEADER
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
_GROUP_MARK = re.compile(r"[.,](?=[0-9]{3}(?![0-9]))")
_LINE = re.compile(r"[0-9]{1,6}")
_OPCODE = re.compile(r"(?:@!?\w+\s+)?([A-Z]\w*)")


@dataclass
class _Kernel:
    signature: str
    rows: dict[int, dict[str, str]] = field(default_factory=dict)
    """By address: an export repeats some."""
    lines: dict[int, tuple[str, int]] = field(default_factory=dict)
    texts: dict[str, dict[int, str]] = field(default_factory=dict)


def parse(text: str) -> tuple[Launch, ...]:
    """With `--print-source cuda,sass`, each source line has a row of its own above its instructions."""
    kernels: dict[str, _Kernel] = {}
    kernel, header, file, line = None, [""], "", 0
    for row in read_rows(text, SOURCE_CSV_HEADER):
        cells = dict(zip(header, row, strict=False))
        if row[0] in ("Kernel Name", "Function Name") and len(row) > 1:
            kernel = kernels.setdefault(row[1], _Kernel(row[1]))
        elif row[0] == "File Path" and len(row) > 1:
            file, line = row[1], 0
        elif "Address" in row[:3] and "Source" in row:
            header = row
        elif kernel and _ADDRESS.fullmatch(cells.get("Address", "")):
            address = int(cells["Address"], 16)
            kernel.rows.setdefault(address, cells)
            kernel.lines.setdefault(address, (file, line))
        elif kernel and header[0] == "Line No" and _LINE.fullmatch(row[0]) and len(row) > 1:
            line = int(row[0])
            kernel.texts.setdefault(file, {})[line] = row[1]
    filled = [kernel for kernel in kernels.values() if kernel.rows]
    if not filled:
        raise InputError(
            "This export of ncu's source page has no SASS rows.",
            "Export with `--page source --print-source cuda,sass`, or with `--page raw`.",
        )
    return tuple(itertools.starmap(_launch, enumerate(filled)))


def _count(cell: str, number: NumberReader) -> int:
    """These columns hold whole numbers, so a mark before three digits can only group thousands."""
    return int(number(_GROUP_MARK.sub("", cell)) or 0)


def _launch(index: int, kernel: _Kernel) -> Launch:
    signature, addresses = kernel.signature, sorted(kernel.rows)
    rows = [kernel.rows[address] for address in addresses]
    number = number_reader((cell for row in rows for cell in row.values()), tool_groups=True)
    columns = {title: name for title, name in _COLUMNS.items() if title in rows[0]}
    for stall in filter(None, map(_STALL.fullmatch, rows[0])):
        columns[stall[0]] = f"smsp__pcsamp_warps_issue_stalled_{_SHORT_REASONS.get(stall[1], stall[1])}"
    counts = {name: [_count(row.get(title, ""), number) for row in rows] for title, name in columns.items()}
    listed = [
        (address, kernel.rows[address].get("Source", ""), "", *kernel.lines[address]) for address in addresses
    ]
    instructions = read_instructions(listed, counts)
    opcodes: dict[str, float] = {}
    for instruction in instructions:
        if opcode := _OPCODE.match(instruction.text):
            opcodes[opcode[1]] = opcodes.get(opcode[1], 0) + (instruction.executed or 0)
    totals = {name: sum(each) for name, each in counts.items()}
    launch = complete(Launch(index, bare_name(signature), signature, opcodes=opcodes), totals)
    metrics = {name: Metric(total) for name, total in totals.items()}
    sources = {
        file: "\n".join(lines.get(number, "") for number in range(1, max(lines) + 1))
        for file, lines in kernel.texts.items()
    }
    return replace(launch, details=Details(metrics, (), tuple(instructions), sources, languages=LANGUAGES))
