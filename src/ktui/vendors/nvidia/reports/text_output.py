"""Reads what ncu prints by default, among the lines of the program that it ran.

Each launch is a heading, then tables between rules of dashes, then paragraphs of advice. They become the
rows of the details page's CSV export.
"""

import re
from dataclasses import dataclass, field

from ktui.model.errors import InputError

_LAUNCH = re.compile(r"\s*(\S.*?), Context \d+, Stream \d+(?:, Device (\d+))?")
_SHAPE = re.compile(r" (\(\d+, \d+, \d+\))x(\(\d+, \d+, \d+\))$")
_DATE = re.compile(r", \d{4}-\w+-\d\d \d\d:\d\d:\d\d$")
_RULE_OF_DASHES = re.compile(r"\s*(-{3,}) (-+) (-+)\s*")
_AFTER_OTHER_TEXT = re.compile(r"^\s*[^\s-].{0,4000}?(?= {4}-{3})")
_ADVICE = re.compile(r"\s*(OPT|WRN|INF|ERR) {2,}(\S.*)")
_ESTIMATE = re.compile(r"Est\. (Local )?Speedup: (\d{1,9}(?:[.,]\d+)?)%")
_SUMMARY = re.compile(r"Metric Unit +Minimum +Maximum +Average")

Row = dict[str, str]


@dataclass
class _Parser:
    rows: list[Row] = field(default_factory=list)
    launch: Row = field(default_factory=dict)
    section: str = ""
    columns: tuple[int, int, int] | None = None
    """In a table, where the names start, where the units start, and where the values start."""
    width: int = 0
    """Of the table's rows, whose values end in one column."""
    has_metrics: bool = False
    """Whether the table has had a metric, so that the next rule of dashes closes it."""
    advice: Row | None = None
    is_open: bool = False
    """Whether a table has been promised or begun, and has not ended."""

    def take(self, line: str) -> None:
        text = line.strip()
        if ", Context " in line and (heading := _LAUNCH.match(line)):
            # ncu indents it by two spaces, after any line that the program left unfinished.
            self._start_launch(heading[1].rpartition("  ")[2], heading[2] or "")
        elif not self.launch:
            return
        elif text.startswith("Section: ") or "    Section: " in line:
            self.section, self.columns, self.advice = text.partition("Section: ")[2], None, None
        elif dashes := _RULE_OF_DASHES.fullmatch(_AFTER_OTHER_TEXT.sub("", line) if "--- " in line else line):
            is_end = self.columns is not None and self.has_metrics
            self.columns = None if is_end else (dashes.start(1), dashes.start(2), dashes.start(3))
            self.width = dashes.end(3)
            self.has_metrics, self.is_open, self.advice = False, not is_end, None
        elif advice := _ADVICE.fullmatch(line.rstrip()):
            self._start_advice(advice[1], advice[2])
        elif self.advice is not None and text and line.startswith(" " * 6):
            self.advice["Rule Description"] = f"{self.advice['Rule Description']} {text}".strip()
        elif self.columns:
            self._take_metric(line.rstrip(), *self.columns)
        else:
            self.advice = None

    def _start_launch(self, heading: str, device: str) -> None:
        shape = _SHAPE.search(heading)
        name = heading[: shape.start()] if shape else _DATE.sub("", heading)
        self.launch = {"ID": str(int(self.launch.get("ID", -1)) + 1), "Kernel Name": name, "device": device}
        if shape:
            self.launch |= {"Grid Size": shape[1], "Block Size": shape[2]}
        self.section, self.columns, self.advice, self.is_open = "", None, None, True

    def _start_advice(self, kind: str, text: str) -> None:
        self.advice = self.launch | {
            "Rule Name": self.section or kind,
            "Rule Type": kind,
            "Rule Description": text,
        }
        if estimate := _ESTIMATE.match(text):
            self.advice["Estimated Speedup Type"] = "local" if estimate[1] else "global"
            self.advice["Estimated Speedup"] = str(round(float(estimate[2].replace(",", "."))))
            self.advice["Rule Description"] = text[estimate.end() :].strip()
        self.rows.append(self.advice)

    def _take_metric(self, line: str, names: int, units: int, values: int) -> None:
        """A line of the program's does not keep to the columns, and an unfinished one pushes a row along."""
        for row in (line[-self.width :], line):
            name, unit, value = row[names:units].strip(), row[units:values].strip(), row[values:].strip()
            keeps_columns = not (row[:names] + row[units - 1 : units] + row[values - 1 : values]).strip()
            if name and value and keeps_columns and not row[names].isspace() and name != "Metric Name":
                self.rows.append(
                    self.launch | {"Metric Name": name, "Metric Unit": unit, "Metric Value": value}
                )
                self.has_metrics = True
                return


def parse(text: str) -> tuple[list[Row], bool]:
    """Returns a row for each metric and piece of advice, and whether the text ends inside a launch."""
    if _SUMMARY.search(text):
        raise InputError(
            "This is ncu's summary over launches (--print-summary), which has no launch of its own.",
            "Run ncu without that option, or open its report.",
        )
    parser = _Parser()
    *lines, unfinished = text.split("\n")
    for line in lines:
        parser.take(line)
    # Digits may be missing from a last line that has no end, but a rule of full width is whole.
    if _RULE_OF_DASHES.fullmatch(unfinished) and len(unfinished) >= parser.width:
        parser.take(unfinished)
        return parser.rows, parser.is_open
    # ncu indents and ends each of its lines. One at the margin is the program's.
    return parser.rows, parser.is_open or unfinished.startswith(" ")
