"""Reads ncu's CSV exports: the raw page has a launch per row, the details page a metric per row."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ktui.analysis.spreadsheet import NumberReader, number_reader, read_rows
from ktui.model.errors import InputError
from ktui.model.report import Details, Launch, Metric, Report, RuleResult
from ktui.model.task import Task
from ktui.storage.files import read_text
from ktui.vendors.features.reports import ReportFile
from ktui.vendors.nvidia.reports import CSV_HEADER, METHOD, csv_source, names
from ktui.vendors.nvidia.reports.csv_labels import LABELS, bare_name
from ktui.vendors.nvidia.reports.instructions import LANGUAGES
from ktui.vendors.nvidia.reports.launch import complete

_NANOSECONDS = {"ns": 1, "us": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9, "second": 1e9}
_NANOSECONDS |= {"nsecond": 1, "usecond": 1e3, "msecond": 1e6}
_SCALED = re.compile(r"([KMGT])(byte|hz|Hz|B)")
_INSTANCES = re.compile(r"(.*?) \((.*)\)", re.DOTALL)
_RULE_KINDS = {"OPT": "optimization", "WRN": "warning", "ERR": "error", "INF": "ok", "OK": "ok"}
_ESTIMATES = {"local": "of this unit's work", "global": "of the kernel's time"}
_IDENTITY = ("ID", "Kernel Name")


@dataclass
class _Exported:
    identity: Mapping[str, str]
    cells: dict[str, tuple[str, str, str]] = field(default_factory=dict)
    """The text, unit and label of each metric."""
    rules: list[RuleResult] = field(default_factory=list)


def read(file: ReportFile, metrics: Sequence[str], task: Task) -> Report:
    launches, partial = parse(read_text(file.host.fetch(file.probe.path, task)), metrics)
    return Report(file.location, "nvidia", METHOD, launches, partial=partial)


def parse(text: str, extra: Sequence[str] = ()) -> tuple[tuple[Launch, ...], str]:
    """The launches, and why some may be missing."""
    table = read_rows(text, CSV_HEADER)
    if not table:
        return csv_source.parse(text), ""
    header, *rows = table
    if not all(title in header for title in _IDENTITY):
        raise InputError("The table's first row lacks ncu's ID and Kernel Name columns.")
    long_form = "Metric Name" in header and "Metric Value" in header
    needed = header.index("Metric Value") + 1 if long_form else len(header)
    # Text from the program or from ncu may lie between the rows.
    numbered = [row for row in rows if row[0].isdigit()]
    unclosed = bool(rows) and text.rstrip("\n").rpartition("\n")[2].count('"') % 2 == 1
    cut = bool(numbered) and rows[-1] is numbered[-1] and (unclosed or len(rows[-1]) < needed)
    whole = [
        dict(zip(header, row, strict=False)) for row in numbered[: -1 if cut else None] if len(row) >= needed
    ]
    number = number_reader(cell for row in numbered[:2000] for cell in row[1:])
    units = dict(zip(header, rows[0], strict=False)) if rows and not rows[0][0] else {}
    exported = _from_long(whole, number) if long_form else _from_wide(whole, units)
    wanted = re.compile(names.summary_pattern(extra))
    chosen = {name for name in {name for each in exported for name in each.cells} if wanted.fullmatch(name)}
    launches = tuple(_launch(index, each, number, chosen, extra) for index, each in enumerate(exported))
    if cut and not launches:
        raise InputError("The table is truncated inside its first launch.", "Export it again.")
    return launches, "The file is truncated inside its last row." if cut else ""


def _from_wide(rows: Sequence[Mapping[str, str]], units: Mapping[str, str]) -> list[_Exported]:
    return [
        _Exported(row, {name: (cell, units.get(name, ""), "") for name, cell in row.items() if "_" in name})
        for row in rows
    ]


def _from_long(rows: Sequence[Mapping[str, str]], number: NumberReader) -> list[_Exported]:
    launches: dict[tuple[str, str], _Exported] = {}
    for row in rows:
        launch = launches.setdefault((row["ID"], row["Kernel Name"]), _Exported(row))
        label, unit = row["Metric Name"], row.get("Metric Unit", "")
        if label:
            name = LABELS.get((label, "%" if unit == "%" else ""), label)
            launch.cells.setdefault(name, (row["Metric Value"], unit, "" if name == label else label))
        if rule := row.get("Rule Name"):
            gain, scope = number(row.get("Estimated Speedup", "")), row.get("Estimated Speedup Type", "")
            estimate = f"{gain:.0f}% {_ESTIMATES[scope]}" if gain is not None and scope in _ESTIMATES else ""
            kind = _RULE_KINDS.get(row.get("Rule Type", ""), "note")
            launch.rules.append(RuleResult(rule, kind, rule, row.get("Rule Description", ""), estimate))
    return list(launches.values())


def _launch(
    index: int, exported: _Exported, number: NumberReader, chosen: set[str], extra: Sequence[str]
) -> Launch:
    metrics = {name: _metric(*cell, number) for name, cell in exported.cells.items() if cell[0]}
    identity, signature = exported.identity, exported.identity["Kernel Name"]
    grid, block = (
        tuple(map(int, re.findall(r"\d{1,12}", identity.get(f"{of} Size", "")))) for of in ("Grid", "Block")
    )
    values: dict[str, object] = {name: metrics[name].value for name in chosen & metrics.keys()}
    for name, size in (("launch__grid_size", grid), ("launch__block_size", block)):
        if len(size) == 3 and any(isinstance(value, int | float) for value in values.values()):
            values.setdefault(name, math.prod(size))
    opcodes = dict(_instances(exported.cells.get("sass__inst_executed_per_opcode", ("",))[0], number))
    launch = Launch(index, bare_name(signature), signature, grid=grid[:3], block=block[:3], opcodes=opcodes)
    details = Details(metrics, tuple(exported.rules), languages=LANGUAGES)
    return replace(complete(launch, values, extra), details=details)


def _metric(text: str, unit: str, label: str, number: NumberReader) -> Metric:
    listed = _INSTANCES.fullmatch(text)
    value = number(listed[1] if listed else text)
    if value is None:
        return Metric(None if text.lower() in ("nan", "-nan", "n/a", "inf", "no data") else text, unit, label)
    scale, unit = _base_unit(unit)
    value *= scale
    if not math.isfinite(value):
        return Metric(None, unit, label)
    return Metric(int(value) if value.is_integer() and abs(value) < 2**53 else value, unit, label)


def _base_unit(unit: str) -> tuple[float, str]:
    """An export scales values to a prefix of ten. Times go to nanoseconds, and rates to per second."""
    over, _, under = unit.partition("/")
    if over in _NANOSECONDS and not under:
        return _NANOSECONDS[over], "ns"
    scale = 1.0
    if prefixed := _SCALED.fullmatch(over):
        scale, over = 1000.0 ** ("KMGT".index(prefixed[1]) + 1), prefixed[2]
    if under in _NANOSECONDS:
        scale, under = scale * 1e9 / _NANOSECONDS[under], "s"
    return scale, f"{over}/{under}" if under else over


def _instances(text: str, number: NumberReader) -> Iterator[tuple[str, float]]:
    """`--print-metric-instances details` writes `TOTAL (NAME: VALUE; ...)`."""
    listed = _INSTANCES.fullmatch(text)
    for name, _, cell in map(str.partition, listed[2].split(";") if listed else (), itertools.repeat(":")):
        if (value := number(cell)) is not None:
            yield name.strip(), value
