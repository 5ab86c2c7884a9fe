"""compute-sanitizer."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from ktui.model.errors import UnavailableError
from ktui.vendors.features.sanitizer import Complaint, Sanitizer, Site
from ktui.vendors.nvidia.tools import COMPUTE_SANITIZER

_PREFIX = "========="
_REPORT_LIMIT = 2000
_LINE_LIMIT = 2000
_DETAIL_LINES = 30
_SITE = re.compile(r"(?:at|Frame:) ?\W?(?P<function>\w+).* in (?:.*/)?(?P<file>[^/:]+):(?P<line>\d{1,9})")
_SUMMARY = re.compile(r"(?:ERROR|RACECHECK|LEAK) SUMMARY|COMPUTE-SANITIZER|Target application returned")
_AFTERMATH = re.compile(r"(?:Error: )?(?:Program hit|process didn't terminate|The application may have hit)")
_UNCHECKED = re.compile(
    r"terminated before first instrumented|No attachable|not supported|Internal Sanitizer Error"
    r"|Unable to|Failed to init"
)
_ACCESS = re.compile(r"(Read|Write) access")


def _reports(log: str) -> Iterator[list[str]]:
    """A report is an unindented line and the indented ones below it."""
    report: list[str] = []
    for line in log.splitlines():
        text = line[len(_PREFIX) + 1 : _LINE_LIMIT].rstrip()
        if not line.startswith(_PREFIX) or not text:
            continue
        if not text.startswith(" ") and report:
            yield report
            report = []
        report.append(text)
    if report:
        yield report


def _complaint(report: list[str]) -> Complaint:
    first = report[0]
    title = re.sub(r"^(?:Error|Warning|ERROR|WARN(?:ING)?): ?", "", first)
    sites = [Site(m["function"], int(m["line"]), m["file"]) for line in report if (m := _SITE.search(line))]
    hazards = sum(int(count) for line in report for count in re.findall(r"\[(\d{1,12}) hazards?\]", line))
    if is_race := title.startswith("Race reported"):
        kinds = [kind.lower() for line in report[:2] for kind in _ACCESS.findall(line)]
        title = f"Race in shared memory: {' and '.join(kinds)}"
    return Complaint(
        "warning" if first.lower().startswith("warn") else "error",
        title,
        tuple(sites),
        hazards or 1,
        "\n".join(report[:_DETAIL_LINES]),
        is_race,
    )


class ComputeSanitizer(Sanitizer):
    tool = COMPUTE_SANITIZER
    checks = ("memcheck", "racecheck")
    # Within one of torch's pooled blocks, an access past a tensor's end would look fine.
    environment: ClassVar[Mapping[str, str]] = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}

    def arguments(self, check: str, symbols: Sequence[str], log: str) -> list[str]:
        return [
            *("--tool", check, "--log-file", log.replace("%", "%%"), "--print-limit", str(_REPORT_LIMIT)),
            # Importing torch can outlast the default wait for the first CUDA call, and then both hang.
            *("--launch-timeout", "0", "--report-api-errors", "no"),
            *("--show-backtrace", "device"),
            *(("--padding", "128") if check == "memcheck" else ()),
            *(word for symbol in symbols for word in ("--kernel-name", f"kns={symbol}")),
        ]

    def read(self, log: str) -> list[Complaint]:
        complaints = []
        for report in _reports(log):
            if _UNCHECKED.search(report[0]):
                raise UnavailableError(f"compute-sanitizer checked nothing: {report[0]}")
            if not (_SUMMARY.match(report[0]) or _AFTERMATH.match(report[0])):
                complaints.append(_complaint(report))
        return complaints


FEATURE = ComputeSanitizer
