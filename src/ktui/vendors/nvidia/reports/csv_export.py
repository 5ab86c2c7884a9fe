"""Reads ncu's tables: the raw page has a launch per row, the details page and its text a metric per row."""

import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ktui.formats.spreadsheet import NumberReader, find_separator, number_reader, read_rows
from ktui.model.errors import InputError
from ktui.model.kernel_names import bare_name
from ktui.model.report import CUT_ROW, Details, Launch, Metric, Report, RuleResult
from ktui.model.task import Task
from ktui.model.text import plural
from ktui.storage.files import read_text
from ktui.vendors.features.reports import ReportFile
from ktui.vendors.nvidia.reports import csv_source, log_lines, names, text_output
from ktui.vendors.nvidia.reports.csv_labels import LABELS
from ktui.vendors.nvidia.reports.headers import CSV_HEADER, METHOD, SOURCE_CSV_HEADER, TEXT_HEADER
from ktui.vendors.nvidia.reports.instructions import LANGUAGES
from ktui.vendors.nvidia.reports.launch import complete

_NANOSECONDS = {"ns": 1, "us": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9, "second": 1e9}
_NANOSECONDS |= {"nsecond": 1, "usecond": 1e3, "msecond": 1e6}
_SCALED = re.compile(r"([KMGT])(byte|hz|Hz|B)")
_INSTANCES = re.compile(r"(?=.*\)\Z)(.*?) \((.*)\)", re.DOTALL)
_RULE_KINDS = {"OPT": "optimization", "WRN": "warning", "ERR": "error", "INF": "ok", "OK": "ok"}
_ESTIMATES = {"local": "of this unit's work", "global": "of the kernel's time"}
_SIZE = re.compile(r"[0-9]{1,12}")
_ID = re.compile(r"[0-9]+(?:[.,]0+)?")
_IDENTITY = ("ID", "Kernel Name")
_TITLES = {
    title.lower(): title
    for title in (
        *(*_IDENTITY, "Grid Size", "Block Size", "Metric Name", "Metric Unit", "Metric Value"),
        *("Rule Name", "Rule Type", "Rule Description", "Estimated Speedup Type", "Estimated Speedup"),
    )
}


@dataclass
class _Exported:
    row: dict[str, str]
    """The launch's cells, by column and by metric."""
    units: dict[str, str]
    labels: dict[str, str] = field(default_factory=dict)
    rules: list[RuleResult] = field(default_factory=list)

    def metrics(self, wanted: Iterable[str], number: NumberReader) -> dict[str, Metric]:
        return {
            name: _metric(self.row[name], self.units.get(name, ""), self.labels.get(name, ""), number)
            for name in wanted
            if self.row.get(name)
        }


@dataclass(frozen=True)
class _Export:
    launches: list[_Exported]
    number: NumberReader
    cut: bool


def read(file: ReportFile, metrics: Sequence[str], task: Task) -> Report:
    launches, partial = parse(_text(file, task), metrics)
    return Report(file.location, "nvidia", METHOD, launches, partial=partial)


def details(
    file: ReportFile, indices: Sequence[int], disassemble: bool, task: Task
) -> Iterator[tuple[int, Details]]:
    """An export of the source page is never asked: its launches come with their details."""
    text = log_lines.without_prefixes(_text(file, task))
    export = _from_text(text) if _is_text(text) else _split(read_rows(text, CSV_HEADER), text)
    for index in indices:
        launch = export.launches[index]
        metrics = launch.metrics(
            (name for name in launch.row if "_" in name or name in launch.labels), export.number
        )
        yield index, Details(metrics, tuple(launch.rules), languages=LANGUAGES)


def parse(text: str, extra: Sequence[str] = ()) -> tuple[tuple[Launch, ...], str]:
    """The launches, and why some may be missing."""
    text = log_lines.without_prefixes(text)
    if _is_text(text):
        export, loss = _from_text(text), "The output is truncated inside its last launch."
    elif table := read_rows(text, CSV_HEADER):
        export, loss = _split(table, text), CUT_ROW
        if len(table) == 1 and not text.endswith("\n"):
            raise InputError("The table is truncated inside its first row.", "Export it again.")
    elif "==PROF==" in text and not SOURCE_CSV_HEADER.search(text):
        raise InputError(
            "This is the log of a run under ncu, with no metrics in it.",
            "With -o, ncu prints none: open the report that it wrote. Otherwise the log is cut off.",
        )
    else:
        return csv_source.parse(text), ""
    if export.cut and not export.launches:
        raise InputError("The table is truncated inside its first launch.", "Export it again.")
    present = set().union(*(launch.row for launch in export.launches))
    chosen = names.summary_metrics(sorted(present), extra)
    launches = (
        _launch(index, each, export.number, chosen, extra) for index, each in enumerate(export.launches)
    )
    losses = [loss] if export.cut else []
    losses += log_lines.losses(text, len(export.launches))
    untimed = sum(_has_lost_duration(each) for each in export.launches)
    if untimed and not export.cut:
        losses.append(
            f"Other output broke the row with the duration of {plural(untimed, 'launch', 'launches')}."
        )
    return tuple(launches), " ".join(losses)


def _has_lost_duration(launch: _Exported) -> bool:
    """The section that has the elapsed cycles always has the duration too."""
    return "Elapsed Cycles" in launch.row and names.DURATION not in launch.row


def _is_text(text: str) -> bool:
    return bool(TEXT_HEADER.search(text))


def _from_text(text: str) -> _Export:
    rows, cut = text_output.parse(text)
    number = number_reader((row.get("Metric Value", "") for row in rows), tool_groups=True)
    return _Export(_from_long(rows, number), number, cut)


def _text(file: ReportFile, task: Task) -> str:
    return read_text(file.host.fetch(file.probe.path, task))


def _split(table: list[list[str]], text: str) -> _Export:
    separator, last_line = find_separator(text, CSV_HEADER), text.rstrip("\n").rpartition("\n")[2]
    titles, *rows = table
    header = [
        _TITLES.get(title.lower()) or (title if "Triage" in title else title.lower()) for title in titles
    ]
    if not all(title in header for title in _IDENTITY):
        raise InputError("The table's first row lacks ncu's ID and Kernel Name columns.")
    long_form = "Metric Name" in header and "Metric Value" in header
    needed = header.index("Metric Value") + 1 if long_form else len(header)
    # Text from the program or from ncu may lie between the rows.
    ids = header.index("ID")
    numbered = [row for row in rows if len(row) > ids and _ID.fullmatch(row[ids])]
    ends_in_row = bool(numbered) and rows[-1] is numbered[-1]
    cut = ends_in_row and (last_line.count('"') % 2 == 1 or len(rows[-1]) < needed)
    kept = numbered[:-1] if cut else numbered
    whole = [dict(zip(header, row, strict=False)) for row in kept if len(row) >= needed]
    if long_form:
        # A spreadsheet may respell other columns, such as CC, and leave this mixed one as text.
        number = number_reader((row["Metric Value"] for row in whole), separator, tool_groups=True)
        return _Export(_from_long(whole, number), number, cut)
    counters = (cell for row in whole[:2000] for title, cell in row.items() if "_" in title)
    number = number_reader(counters, separator, tool_groups=True)
    unnumbered = (dict(zip(header, row, strict=False)) for row in rows[:4] if row[ids : ids + 1] == [""])
    units = next(unnumbered, {})
    if whole and names.DURATION in header and units.get(names.DURATION) not in _NANOSECONDS:
        cause = f"The table's second row does not give the unit of {names.DURATION}."
        raise InputError(cause, "ncu scales each column to the unit in that row. Export it again.")
    return _Export([_Exported(row, units) for row in whole], number, cut)


def _from_long(rows: Sequence[Mapping[str, str]], number: NumberReader) -> list[_Exported]:
    launches: dict[tuple[str, ...], _Exported] = {}
    for row in rows:
        key = row.get("process id", ""), row.get("ID", ""), row.get("Kernel Name", "")
        launch = launches[key] = launches.get(key) or _Exported(dict(row), {})
        label, unit = row.get("Metric Name", ""), row.get("Metric Unit", "")
        name = LABELS.get((label, "%" if unit == "%" else ""), label)
        if name and name not in launch.row:
            launch.row[name], launch.units[name] = row["Metric Value"], unit
            launch.labels[name] = "" if name == label else label
        if rule := row.get("Rule Name"):
            gain, scope = number(row.get("Estimated Speedup", "")), row.get("Estimated Speedup Type", "")
            estimate = f"{gain:.0f}% {_ESTIMATES[scope]}" if gain is not None and scope in _ESTIMATES else ""
            kind = _RULE_KINDS.get(row.get("Rule Type", ""), "note")
            launch.rules.append(RuleResult(rule, kind, rule, row.get("Rule Description", ""), estimate))
    return list(launches.values())


def _launch(
    index: int, exported: _Exported, number: NumberReader, chosen: Sequence[str], extra: Sequence[str]
) -> Launch:
    row, signature = exported.row, exported.row.get("Kernel Name", "")
    grid, block = (tuple(map(int, _SIZE.findall(row.get(f"{of} Size", "")))) for of in ("Grid", "Block"))
    values: dict[str, object] = {name: each.value for name, each in exported.metrics(chosen, number).items()}
    if any(name != names.DURATION or value is not None for name, value in values.items()):
        sizes = {"launch__grid_size": grid, "launch__block_size": block}
        values = {name: math.prod(size) for name, size in sizes.items() if len(size) == 3} | values
    opcodes = dict(_instances(row.get("sass__inst_executed_per_opcode", ""), number))
    launch = Launch(
        index,
        bare_name(signature),
        signature,
        grid=grid[:3],
        block=block[:3],
        opcodes=opcodes,
        gpu=row.get("device", ""),
    )
    return complete(launch, values, extra)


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


@functools.cache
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
