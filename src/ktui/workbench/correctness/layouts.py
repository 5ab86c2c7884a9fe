"""A kernel's memory accesses and layouts, in words and as JSON."""

from dataclasses import asdict
from typing import Any

from ktui.analysis.correctness.traffic import cost_of
from ktui.model.kernel import Kernel
from ktui.model.simulation import BufferMap, Layouts
from ktui.model.text import Span
from ktui.vendors.registry import find_target
from ktui.workbench.kernel.planning import toolchain_of

_ROWS, _COLUMNS = 16, 16


def access_records(kernel: Kernel, layouts: Layouts, line: int | None = None) -> list[dict[str, Any]]:
    target = find_target(kernel.target)
    toolchain, records = toolchain_of(target), []
    for one in layouts.traffic:
        if line in (None, one.line):
            banks = toolchain.shared_banks(target, one.kind, one.vector_bytes)
            where = {
                "kernel": kernel.name,
                "line": one.line or None,
                "buffer": one.buffer,
                "space": one.space,
            }
            what = {"kind": one.kind, "vector_bytes": one.vector_bytes, "count": one.count}
            assumed = banks.assumed if banks and one.space == "shared" else ""
            cost = asdict(cost_of(one, banks, toolchain.sector_bytes(target)))
            records.append({**where, **what, **cost, "assumed": assumed or None})
    return records


def access_verdict(record: dict[str, Any]) -> str:
    if record["space"] == "global":
        return "coalesced" if record["sector_ratio"] <= 1 else f"{record['sector_ratio']:g}× the sectors"
    ways = record["conflict_ways"]
    return "unknown" if ways is None else "no conflict" if ways == 1 else f"{ways}-way conflict"


def line_marks(kernel: Kernel, layouts: Layouts) -> dict[int, Span]:
    """Returns, for each line, its narrowest access with its worst conflict and its worst coalescing."""
    marks, records = {}, access_records(kernel, layouts)
    for line in {record["line"] for record in records} - {None}:
        own = [record for record in records if record["line"] == line]
        ways = max(record["conflict_ways"] or 1 for record in own)
        ratio = max(record["sector_ratio"] or 1 for record in own)
        costs = [*([f"{ways}-way"] if ways > 1 else []), *([f"{ratio:.2g}×"] if ratio >= 1.05 else [])]
        width = f"{min(record['vector_bytes'] for record in own)} B"
        marks[line] = " ".join([width, *costs]), "warning" if costs else "muted"
    return marks


def buffer_record(kernel: Kernel, buffer: BufferMap) -> dict[str, Any]:
    record = {"kernel": kernel.name, "name": buffer.name, "space": buffer.space, "shape": list(buffer.shape)}
    if buffer.space == "shared":
        return {**record, "offsets": list(buffer.positions)}
    return {
        **record,
        "threads": list(buffer.threads),
        "registers": list(buffer.positions),
        "replicas": buffer.replicas,
    }


def buffer_heading(buffer: BufferMap) -> str:
    size = "×".join(map(str, buffer.shape))
    if buffer.space == "shared":
        is_plain = buffer.positions == tuple(range(len(buffer.positions)))
        return f"{buffer.name}: {size} in shared memory, {'in row-major order' if is_plain else 'rearranged'}"
    copies = f", each element in {buffer.replicas} threads" if buffer.replicas > 1 else ""
    return f"{buffer.name}: {size} in {max(buffer.positions) + 1} registers a thread{copies}"


def buffer_corner(buffer: BufferMap) -> list[str]:
    """Returns the top left of its map: offsets, or `thread:register`."""
    width = buffer.shape[-1]
    rows = min(_ROWS, len(buffer.positions) // width)
    # A swizzle moves runs of elements, so a wide shared buffer is sampled across its whole row.
    step = max(1, width // _COLUMNS) if buffer.space == "shared" else 1
    columns = range(0, width, step)[:_COLUMNS]

    def cell(at: int) -> str:
        return f"{buffer.threads[at]}:{buffer.positions[at]}" if buffer.threads else str(buffer.positions[at])

    table = [["", *map(str, columns)]]
    table += [[str(row), *(cell(row * width + column) for column in columns)] for row in range(rows)]
    size = max(len(text) for cells in table for text in cells)
    return [" ".join(text.rjust(size) for text in cells) for cells in table]
