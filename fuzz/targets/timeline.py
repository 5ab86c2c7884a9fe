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
from ktui.vendors.amd.traces import decoded, wave_file
from ktui.vendors.features.traces import TracePart, TraceRequest
from ktui.workbench.bench import Bench
from ktui.workbench.timeline import wording
from ktui.workbench.timeline.opening import OpenTrace
from ktui.workbench.timeline.records import trace_record
from ktui.workbench.timeline.study import study_trace
from tests.timeline import decoding
from tests.timeline.synthetic import BODY, dump, write_trace

ATT_FILES = (
    *("filenames.json", "code.json", "occupancy.json", "realtime.json"),
    *("se0_sm0_sl0_wv0.json", "se0_sm1_sl0_wv0.json", "se0_perfcounter.json", "shaderdata_0_0.json"),
)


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
        folder = write_trace(Path(scratch), iterations=2, body=[*BODY[:3], ("s_ttracedata", 11, 0, 4)])
        extra = {"counter_names": ["SQ_INSTS"], "shaderdata_filenames": {"0": [[ATT_FILES[-1], 0, 9]]}}
        dump(folder / ATT_FILES[0], json.loads((folder / ATT_FILES[0]).read_text()) | extra)
        dump(folder / ATT_FILES[-2], {"data": [[100_000 + 9 * n, n, 0, 0, 0, 1, 0] for n in (1, 2, 5)]})
        dump(folder / ATT_FILES[-1], {"records": [[100_060, 7, 1, 0, 0, 0]]})
        return [SEPARATOR.join((folder / name).read_bytes() for name in ATT_FILES)]


def raw_traces() -> list[bytes]:
    """What the stand-in decoder replays: the real one is not ours to run."""
    at = decoding.entry()
    steps = [(1, 0, 4, 100, at, 1), (9, 40, 40, 104, at + 8, 1), (6, 0, 4, 150, 64, 2), (1, 0, 4, 160, at, 1)]
    parts = (
        bytes([decoding.GENERATION, 9]),
        decoding.records(decoding.HERTZ, "<Q", [100_000_000]),
        decoding.records(decoding.REALTIME, "<qQ8x", *((100 + 15 * n, 500 + n) for n in range(5))),
        decoding.records(decoding.OCCUPANCY, "<16xQxBxxI", (90, 1, 1), (170, 1, 0)),
        decoding.wave(90, 170, *steps),
        decoding.wave(90, 150, *steps[:2], slot=1),
        decoding.records(decoding.INFO, "<i", [3]),
    )
    return [b"".join(parts)]


def use_timeline(timeline: Timeline) -> None:
    lay_out(timeline, Task(), by_pipe=True)
    study = study_trace(timeline)
    trace_record(OpenTrace(NOWHERE, timeline, "", ()), study)
    wording.headline(timeline), wording.about_fields(timeline), wording.range_lines(study)
    if len(timeline.events):
        wording.event_fields(timeline, len(timeline.events) - 1, ())
    list(chrome_export.chrome_chunks(timeline, Task()))


def _chrome(data: bytes) -> None:
    file = chrome_file.parse("t", data)
    if file.ktui:
        use_timeline(chrome_export.restore("t", file))
    else:
        use_timeline(chrome_reader.read_chrome("t", file, dialects.common_dialect(file), Task()))


def _att(data: bytes) -> None:
    contents = dict(zip(ATT_FILES, data.split(SEPARATOR), strict=False))
    uncached = mock.patch.object(decoded, "cached", lambda _, read: read())
    # Small limits take small inputs along the path of long waves.
    limits = {"_PIECE_BYTES": 40, "_SHORT_FILE_BYTES": 0, "_LONG_ARRAY_BYTES": 50} if len(data) % 2 else {}
    with tempfile.TemporaryDirectory() as folder, uncached, mock.patch.dict(vars(wave_file), limits):
        for name, content in contents.items():
            Path(folder, name).write_bytes(content)
        request = TraceRequest(
            TracePart("t", folder, tuple(contents)), Bench().host(), lambda *_: Path(folder)
        )
        use_timeline(decoded.read_decoded(request))


TARGETS = {
    "chrome": Target(_chrome, chrome_traces),
    "att": Target(_att, att_folders),
    "raw-att": Target(lambda data: use_timeline(decoding.decode(data)), raw_traces),
}
