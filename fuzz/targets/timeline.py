"""Traces."""

import gzip
import json
import tempfile
from pathlib import Path
from unittest import mock

from fuzz.target import NOWHERE, SEPARATOR, Target
from ktui.analysis.timeline import chrome_export, chrome_file, chrome_reader, dialects
from ktui.analysis.timeline.dialects import Dialect
from ktui.analysis.timeline.layout import lay_out
from ktui.model.task import Task
from ktui.model.timeline import Timeline
from ktui.vendors.amd.traces import decoded
from ktui.vendors.features.traces import TracePart, TraceRequest
from ktui.workbench.bench import Bench
from ktui.workbench.traces.opening import OpenTrace
from ktui.workbench.traces.records import trace_record
from ktui.workbench.traces.study import study_trace
from tests.timeline.synthetic import write_trace

ATT_FILES = ("filenames.json", "code.json", "occupancy.json", "realtime.json", "se0_sm0_sl0_wv0.json")


def chrome_traces() -> list[bytes]:
    events = [
        {"ph": "M", "name": "process_name", "args": {"name": "GPU 0"}},
        {"ph": "X", "name": "gemm", "cat": "kernel", "ts": 1.5, "dur": 9, "args": {"stream": 7}},
        *({"ph": phase, "name": "launch", "tid": 2, "id": 1, "ts": at} for at, phase in enumerate("BsEf")),
        {"ph": "C", "name": "memory", "ts": 2, "args": {"bytes": 64}},
    ]
    text = json.dumps({"traceEvents": events}).encode()
    timeline = chrome_reader.read_chrome("t", chrome_file.parse("t", text), Dialect(), Task())
    return [text, gzip.compress(text, mtime=0), b"".join(chrome_export.chrome_chunks(timeline, Task()))]


def att_folders() -> list[bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_trace(Path(scratch), waves=1, iterations=2)
        return [SEPARATOR.join((folder / name).read_bytes() for name in ATT_FILES)]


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
    contents = dict(zip(ATT_FILES, data.split(SEPARATOR), strict=False))
    uncached = mock.patch.object(decoded, "cached", lambda _, read: read())
    with tempfile.TemporaryDirectory() as folder, uncached:
        for name, content in contents.items():
            Path(folder, name).write_bytes(content)
        request = TraceRequest(
            TracePart("t", folder, tuple(contents)), Bench().host(), lambda *_: Path(folder)
        )
        _use_timeline(decoded.read_decoded(request))


TARGETS = {
    "chrome": Target(_chrome, chrome_traces),
    "att": Target(_att, att_folders),
}
