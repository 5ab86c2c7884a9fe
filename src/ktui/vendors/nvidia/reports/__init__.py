"""Nsight Compute's reports and CSV exports, and the times that Nsight Systems exports."""

from collections.abc import Iterator, Sequence

from ktui.model.probe import Probe
from ktui.model.report import Details, Report
from ktui.model.task import Task
from ktui.storage.decoding import decode_text
from ktui.storage.files import read_text
from ktui.vendors.features.reports import ReportFile, Reports
from ktui.vendors.nvidia.reports.headers import CSV_HEADER, NSYS_HEADER, SOURCE_CSV_HEADER, SUFFIXES


def _head_text(probe: Probe) -> str:
    is_table = b"name" in probe.head.replace(b"\0", b"").lower() and not probe.head.startswith(b"NVR\0")
    return decode_text(probe.head) if is_table else ""


def _is_timing(probe: Probe) -> bool:
    return bool(NSYS_HEADER.search(_head_text(probe)[:4096]))


def _is_csv(probe: Probe) -> bool:
    text = _head_text(probe)
    return bool(CSV_HEADER.search(text) or SOURCE_CSV_HEADER.search(text))


class NcuReports(Reports):
    def recognises(self, probe: Probe) -> bool:
        if probe.is_folder:
            return False
        if probe.suffix in SUFFIXES or probe.head.startswith(b"NVR\0"):
            return True
        return probe.suffix != ".py" and (_is_csv(probe) or _is_timing(probe))

    def read(self, file: ReportFile, metrics: Sequence[str], task: Task) -> Report:
        from ktui.vendors.nvidia.reports import binary_report, csv_export, nsys_trace

        if _is_timing(file.probe):
            launches, partial = nsys_trace.parse(read_text(file.host.fetch(file.probe.path, task)))
            return Report(file.location, "nvidia", nsys_trace.METHOD, launches, partial=partial)
        read = csv_export.read if _is_csv(file.probe) else binary_report.read
        return read(file, metrics, task)

    def details(
        self, file: ReportFile, indices: Sequence[int], disassemble: bool, task: Task
    ) -> Iterator[tuple[int, Details]]:
        from ktui.vendors.nvidia.reports import binary_report, csv_export

        details = csv_export.details if _is_csv(file.probe) else binary_report.details
        return details(file, indices, disassemble, task)


FEATURE = NcuReports
