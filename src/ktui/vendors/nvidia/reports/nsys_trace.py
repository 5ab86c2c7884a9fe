"""Reads the CSV of Nsight Systems' `cuda_gpu_trace`: the time of each launch, and no counters."""

import math
import re

from ktui.formats.spreadsheet import find_separator, number_reader, plain_width, read_rows
from ktui.model.errors import InputError
from ktui.model.kernel_names import bare_name
from ktui.model.report import CUT_ROW, Details, Launch
from ktui.vendors.nvidia.reports.headers import NSYS_HEADER
from ktui.vendors.nvidia.reports.launch import WARP

METHOD = "Nsight Systems"
_DURATION = re.compile(r"duration ?\((ns|us|μs|ms|s)(?:ec)?\)")
_NANOSECONDS = {"ns": 1, "ms": 1e6, "s": 1e9}
_DEVICE_NUMBER = re.compile(r" \((\d+)\)$")


def parse(text: str) -> tuple[tuple[Launch, ...], str]:
    """The launches, and why some may be missing. Copies, which have no grid, are left out."""
    titles, *rows = read_rows(text, NSYS_HEADER) or [[]]
    header = [plain_width(title).lower() for title in titles]
    duration = next(filter(None, map(_DURATION.fullmatch, header)), None)
    if duration is None or "name" not in header:
        raise InputError("The table lacks the Duration and Name columns of nsys's cuda_gpu_trace.")
    last_line = text.rpartition("\n")[2]
    cut = bool(rows and last_line) and (len(rows[-1]) < len(header) or last_line.count('"') % 2 == 1)
    number = number_reader((cell for row in rows[:500] for cell in row), find_separator(text, NSYS_HEADER))
    launches: list[Launch] = []
    for cells in rows[: -1 if cut else None]:
        row = dict(zip(header, cells, strict=False))
        grid, block = ([int(number(row.get(of + axis, "")) or 0) for axis in "xyz"] for of in ("grd", "blk"))
        time, registers = number(row.get(duration[0], "")), number(row.get("reg/trd", ""))
        if time is None or not row.get("name") or not all(0 < size < 2**32 for size in (*grid, *block)):
            continue
        figures = {"blocks": float(math.prod(grid)), "threads_per_block": float(math.prod(block))}
        launches.append(
            Launch(
                len(launches),
                bare_name(row["name"]),
                row["name"],
                device=_DEVICE_NUMBER.sub("", row.get("device", "")),
                duration_ns=time * _NANOSECONDS.get(duration[1], 1e3),
                grid=tuple(grid),
                block=tuple(block),
                warp_size=WARP,
                figures=figures | ({"registers_per_thread": registers} if registers else {}),
                details=Details(),
                gpu="".join(_DEVICE_NUMBER.findall(row.get("device", ""))),
            )
        )
    return tuple(launches), CUT_ROW if cut else ""
