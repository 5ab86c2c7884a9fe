"""Each target reads an input as ktui would, and goes on to what is made of the result."""

import contextlib
import io
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from fuzz import seeds
from ktui.analysis import diff
from ktui.analysis.elf.views import section_table, segment_table, symbol_table
from ktui.analysis.print_grids import grids
from ktui.analysis.prints import PrintCollector
from ktui.analysis.timeline import chrome_export, chrome_file, chrome_reader, dialects
from ktui.analysis.timeline.layout import lay_out
from ktui.config import checking, toml
from ktui.model.assembly import LaunchOptions, SourceOptions
from ktui.model.errors import KtuiError
from ktui.model.location import Location
from ktui.model.report import Report
from ktui.model.task import Task
from ktui.model.timeline import Timeline
from ktui.storage.files import decode_text
from ktui.vendors.amd.assembly.program import AmdProgram
from ktui.vendors.amd.assembly.source import expressions
from ktui.vendors.amd.devices import amd_smi, rocm_smi, rocminfo
from ktui.vendors.amd.traces import decoded
from ktui.vendors.ascend import msprof_tables
from ktui.vendors.ascend.devices import npu_smi
from ktui.vendors.features.prints import PrintFormat
from ktui.vendors.features.traces import TracePart, TraceRequest
from ktui.vendors.nvidia.devices import smi
from ktui.vendors.nvidia.onhost import ncu_framing
from ktui.vendors.nvidia.reports import csv_export
from ktui.vendors.registry import features
from ktui.workbench import reports
from ktui.workbench.binary import open_bytes
from ktui.workbench.binary.details import header_fields
from ktui.workbench.binary.structure import Structure
from ktui.workbench.binary.survey import summarise
from ktui.workbench.kinds.report import SAVED_MAGIC
from ktui.workbench.kinds.share import MANIFEST, ZIP_MAGIC
from ktui.workbench.reports import saved
from ktui.workbench.share import archive
from ktui.workbench.traces.opening import OpenTrace
from ktui.workbench.traces.records import trace_record
from ktui.workbench.traces.study import study_trace
from ktui.worker import wire

NOWHERE = Location("input")


class Target(NamedTuple):
    read: Callable[[bytes], object]
    seeds: Callable[[], list[bytes]]
    refusal: type[Exception] = KtuiError
    """The parser's stated error."""

    def run(self, data: bytes) -> None:
        with contextlib.suppress(KtuiError, self.refusal):
            self.read(data)


def _config(data: bytes) -> None:
    checking.build(toml.parse(decode_text(data), "config.toml")[0])


def _binary(data: bytes) -> None:
    file = open_bytes(NOWHERE, data)
    for index in range(len(file.members)):
        subject = file.load(index, Task())
        header_fields(subject), Structure(subject).path(subject.blob.size // 2), subject.problem
        if code := subject.code:
            section_table(code.elf), segment_table(code.elf), symbol_table(code.elf, {})
            for function in code.functions:
                code.descriptor(function), code.metadata(function), summarise(subject, function)


def _assembly(data: bytes) -> None:
    program = AmdProgram(decode_text(data), "k.s", SourceOptions(), lambda _: None, Task())
    program.check(Task())
    for kernel in program.kernels:
        program.layout(kernel, LaunchOptions(), Task())


def _expression(data: bytes) -> None:
    expressions.evaluate(decode_text(data), {"a": 5}.get, c_rules=len(data) % 4 == 0)


def _use_timeline(timeline: Timeline) -> None:
    lay_out(timeline, Task(), by_pipe=True)
    trace_record(OpenTrace(NOWHERE, timeline, "", ()), study_trace(timeline))
    list(chrome_export.chrome_chunks(timeline, Task()))


def _chrome(data: bytes) -> None:
    file = chrome_file.parse("t", data)
    if file.ktui:
        _use_timeline(chrome_export.restore("t", file))
    else:
        _use_timeline(chrome_reader.read_chrome("t", file, dialects.common_dialect(file), Task()))


def _att(data: bytes) -> None:
    contents = dict(zip(seeds.ATT_FILES, data.split(seeds.SEPARATOR), strict=False))
    uncached = mock.patch.object(decoded, "cached", lambda _, read: read())
    with tempfile.TemporaryDirectory() as folder, uncached:
        for name, content in contents.items():
            Path(folder, name).write_bytes(content)
        request = TraceRequest(TracePart("t", folder, tuple(contents)), None, lambda *_: Path(folder))
        _use_timeline(decoded.read_decoded(request))


def _use_report(report: Report) -> None:
    if report.launches:
        analyses = [reports.analyze(launch) for launch in report.launches]
        reports.report_record(report, analyses), reports.kernel_records(report)
        reports.report_markdown(report, analyses), reports.diff_record(reports.diff_reports(report, report))


def _ncu_csv(data: bytes) -> None:
    _use_report(Report(NOWHERE, "nvidia", "ncu", csv_export.parse(decode_text(data))[0]))


def _ncu_framing(data: bytes) -> None:
    assert ncu_framing.walk(io.BytesIO(data)).whole_bytes <= len(data)
    ncu_framing.decompress(io.BytesIO(data), io.BytesIO())


def _msprof(data: bytes) -> None:
    launches = msprof_tables.make_launches([msprof_tables.parse_table(decode_text(data))], 0, "op")
    _use_report(Report(NOWHERE, "ascend", "msprof", tuple(launches)))


def _profile(body: bytes) -> None:
    _use_report(saved.decode(SAVED_MAGIC + b"1\n" + zlib.compress(body, 0), NOWHERE))


def _share(data: bytes) -> None:
    if not data.startswith(ZIP_MAGIC):
        with zipfile.ZipFile(wrapped := io.BytesIO(), "w") as file:
            file.writestr(MANIFEST, data)
            file.writestr("1/k.co", b"code")
        data = wrapped.getvalue()
    archive.decode(data, "t", Task())


def _prints(data: bytes) -> None:
    collector = PrintCollector()
    collector.readers = [vendor.reader(collector) for vendor in features(PrintFormat)]
    collector.feed(decode_text(data).split("\n"))
    for group in collector.finish().groups:
        grids(group)


def _diff(data: bytes) -> None:
    before, _, after = (part.decode(errors="replace") for part in data.partition(seeds.SEPARATOR))
    found = diff.diff_texts(before, after)
    assert [row.old for row in found.rows if row.old is not None] == list(range(len(found.old_lines)))
    diff.unified_text(found), diff.count_changes(before, after)
    diff.changed_ranges(found, before.partition("\n")[0], after.partition("\n")[0], with_renames=True)


def _devices(data: bytes) -> None:
    for parse in (
        smi.parse_table,
        smi.parse_report,
        amd_smi.parse,
        rocm_smi.parse,
        rocminfo.parse,
        npu_smi.parse,
    ):
        with contextlib.suppress(KtuiError):
            parse(data.decode(errors="replace"))


TARGETS = {
    "wire": Target(lambda data: wire.read(io.BytesIO(data)), seeds.frames, wire.WireError),
    "config": Target(_config, lambda: [seeds.CONFIG], checking.Mistake),
    "binary": Target(_binary, seeds.binaries),
    "assembly": Target(_assembly, lambda: [seeds.MACROS, *seeds.files("samples/**/*.s")]),
    "expression": Target(_expression, lambda: seeds.EXPRESSIONS, expressions.ExpressionError),
    "chrome": Target(_chrome, seeds.chrome_traces),
    "att": Target(_att, seeds.att_folders),
    "ncu-csv": Target(_ncu_csv, seeds.ncu_tables),
    "ncu-framing": Target(_ncu_framing, seeds.ncu_reports),
    "msprof": Target(_msprof, lambda: seeds.MSPROF),
    "profile": Target(_profile, seeds.profile_bodies),
    "share": Target(_share, seeds.shares),
    "prints": Target(_prints, lambda: seeds.PRINTS),
    "diff": Target(_diff, lambda: [seeds.IR]),
    "devices": Target(_devices, lambda: seeds.DEVICE_OUTPUT),
}
