"""From a kernel's raw counters to its launch and its findings."""

from ktui.analysis.reports.findings.bound import classify
from ktui.model.kernel import Counters, Kernel, LiveFinding
from ktui.model.location import Location
from ktui.model.report import Launch, Report
from ktui.model.speed import CountersRead
from ktui.vendors import find_target, find_vendor
from ktui.vendors.features.live_counters import LiveCounters
from ktui.workbench.reports.analyzing import analyze


def live_report(kernel: Kernel, read: CountersRead) -> Report:
    """It has the one launch, under the kernel's own name, and is in no file yet."""
    vendor = find_vendor(find_target(kernel.target).vendor)
    reader = vendor.feature(LiveCounters)
    return Report(
        Location(""), vendor.name, reader.method, (reader.launch(read.readings, kernel),), "measured"
    )


def summarize(report: Report, read: CountersRead) -> Counters:
    (launch,) = report.launches
    findings = tuple(
        LiveFinding(one.id, one.severity, one.title, one.action) for one in analyze(launch).findings
    )
    return Counters(
        launch.figures, launch.utilisation, classify(launch) or "", _bytes_moved(launch, read), findings
    )


def _bytes_moved(launch: Launch, read: CountersRead) -> int | None:
    """What crossed the memory's pins, or more if L2 served it: up to the size of the tensors, once each.

    The pins alone would miss every write that is still in L2 when the kernel ends.
    """
    if len(launch.levels) < 2:
        return None
    memory, cache = launch.levels[:2]
    ways = (
        (memory.read_bytes, cache.read_bytes, read.input_bytes),
        (memory.written_bytes, cache.written_bytes, read.output_bytes),
    )
    return round(sum(max(pins or 0, min(served or 0, size)) for pins, served, size in ways)) or None
