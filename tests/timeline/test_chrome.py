import gzip
import json
import struct
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.analysis.timeline import chrome_events, chrome_file
from ktui.analysis.timeline.chrome_export import chrome_chunks, restore
from ktui.analysis.timeline.chrome_reader import read_chrome
from ktui.analysis.timeline.dialects import Dialect
from ktui.analysis.timeline.layout import lay_out
from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.workbench.files.kinds import kind_of, probe
from ktui.workbench.timeline.study import study_trace
from tests.support import needs
from tests.timeline.synthetic import write_torch_trace, write_trace


def span(name, ts, dur, **fields):
    return {"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur, **fields}


def listed(timeline):
    events = timeline.events
    return [
        (timeline.sites[s].text, t, d)
        for s, t, d in zip(events.site, events.start, events.duration, strict=True)
    ]


@pytest.fixture
def saved(tmp_path):
    def save(document, name="trace.json"):
        (tmp_path / name).write_bytes(
            document if isinstance(document, bytes) else json.dumps(document).encode()
        )
        return tmp_path / name

    return save


def test_torch_profiler_plain_and_gzipped(bench, read, saved):
    path = needs.shared_data("traces/nvidia_torch_profiler/alexnet_trace.json")
    for file in (path, path.parent, saved(gzip.compress(path.read_bytes()), "run.JSON.GZ")):
        assert kind_of(probe(bench, Location(str(file)))) == "trace"
        timeline = read(file)
        pipes = [timeline.sites[site].pipe for site in timeline.events.site]
        assert (timeline.origin, pipes.count("kernel")) == ("torch.profiler", 79)
        assert sum(pipes[target] == "kernel" for _, target in timeline.links) == 79
        assert timeline.lanes[0].group.startswith("GPU 0")
        assert "Profiler" not in timeline.sites[int(timeline.cost.argmax())].text


def test_ascend_profiler(ktui):
    found = ktui("trace", needs.shared_data("traces/ascend_profiler"), "--json").json
    assert (found["source"], found["events"], found["stall_cycles"]) == ("Ascend profiler", 4384, None)
    assert found["classes"]["tensor"] > 100 and not found["partial"]


@pytest.mark.parametrize("quote", ['"', ""])
def test_epoch_times_keep_their_nanoseconds(read, saved, quote):
    rows = (
        f'{{"ph":"X","name":"a","ts":{quote}1736408883688177.{ns}{quote},"dur":0.001}}' for ns in (930, 933)
    )
    assert listed(read(saved(f"[{','.join(rows)}]".encode()))) == [("a", 0, 1), ("a", 3, 1)]


def test_nesting_pairs_instants_and_disorder(read, saved):
    marks = [
        {"ph": "E", "pid": 1, "tid": 1, "ts": 10},
        {"ph": "B", "name": "outer", "pid": 1, "tid": 1, "ts": 0},
    ]
    timeline = read(
        saved([span("inner", 2, 3), *marks, {"ph": "i", "name": "tick", "pid": "1", "tid": "1", "ts": 12}])
    )
    assert listed(timeline) == [("outer", 0, 10_000), ("tick", 12_000, 0), ("inner", 2000, 3000)]
    assert (timeline.lane_count, timeline.cost.tolist()) == (1, [7000, 0, 3000])


def test_proton_counts_cycles(ktui, saved):
    thread = {"pid": "matmul Core3 CTA0", "tid": "warp 0 (line 0)"}
    found = ktui(
        "trace", saved({"traceEvents": [span("dot", 1, 0.25, **thread)]}, "m.chrome_trace"), "--json"
    ).json
    assert (found["source"], found["latency_cycles"], found["classes"]) == (
        "Triton Proton",
        250,
        {"tensor": 1},
    )


def simulator_trace():
    def flag(phase, ts, number):
        detail = f"PIPE:MTE2,TRIGGERPIPE:CUBE,FLAGID:{number}"
        return {
            "ph": phase,
            "name": "WAIT_FLAG",
            "pid": "core0.cubecore0",
            "tid": "CUBE",
            "ts": ts,
            "args": {"detail": detail},
        }

    def instruction(name, pipe, ts, address):
        return span(
            name,
            ts,
            1,
            pid="core0.cubecore0",
            tid=pipe,
            args={"pc_addr": address, "code": "/k/gemm.cpp:40\n/k/main.cpp:7"},
        )

    work = [
        instruction("MMAD", "CUBE", 9, "0x10"),
        instruction("MMAD", "CUBE", 11, "0x20"),
        instruction("MOV", "MTE2", 0, "0x8"),
    ]
    return {
        "profilingType": "op",
        "traceEvents": [flag("B", 0, 0), flag("B", 1, 1), flag("E", 3, 0), flag("E", 8, 1), *work],
    }


def test_ascend_simulator(read, saved):
    timeline = read(saved(simulator_trace()))
    assert [event for event in listed(timeline) if event[0] == "WAIT_FLAG"] == [
        ("WAIT_FLAG", 0, 3000),
        ("WAIT_FLAG", 1000, 7000),
    ]
    found = [(site.kind, site.address, site.frames) for site in timeline.sites if site.text == "MMAD"]
    assert found == [("tensor", at, [("/k/gemm.cpp", 40), ("/k/main.cpp", 7)]) for at in (0x10, 0x20)]


def test_ascend_bundle(read, saved):
    blocks = [(5, b"{}"), (2, json.dumps(simulator_trace()).encode() + b"\0\0")]
    data = b"".join(struct.pack("<QBBBB", len(body), kind, 0, 1, 0x5A) + body for kind, body in blocks)
    assert read(saved(data, "visualize_data.bin")).origin == "Ascend simulator"


def test_files_as_they_are_really_saved(read, saved):
    text = json.dumps([span("café 1", 0, 1), span("b", 1, 1)], ensure_ascii=False, indent=1)
    forms = [
        text.encode("utf-16"),
        text.encode("utf-8-sig"),
        text.encode("cp1252"),
        text[:-1].encode() + b",",
    ]
    for data in (*forms, text.replace('"dur": 1', '"dur": 1, "args": {"x": NaN}').encode()):
        timeline = read(saved(data))
        assert ([name for name, *_ in listed(timeline)], timeline.losses) == (["café 1", "b"], ())


@pytest.mark.parametrize("ending", ['"args": {"x": NaN}}]}', '"args": {}},\n]}'])
def test_a_flaw_in_the_last_event_is_not_a_cut(read, saved, ending):
    text = json.dumps({"traceEvents": [span("a", 0, 1), span("b", 1, 1)]}).removesuffix("}]}")
    timeline = read(saved(f"{text}, {ending}".encode()))
    assert (len(timeline.events), timeline.losses) == (2, ())


def test_a_cut_off_file_keeps_what_it_has(read, saved):
    data = json.dumps({"traceEvents": [span(f"s{n * n}", n, 1, args={"n": n}) for n in range(500)]}).encode()
    for cut in (data[:9000], gzip.compress(data)[:-900]):
        timeline = read(saved(cut))
        assert 50 < len(timeline.events) < 500 and "cut off" in timeline.losses[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"traceEvents": []}', "holds no timed events"),
        (b'{"traceEvents": 3}', "not a Chrome-format trace"),
        (b'{"name": "package"}', "not a Chrome-format trace"),
        (b'{"traceEvents": [{"args": ' + b"[" * 200_000, "nested too deeply"),
    ],
    ids=range(4),
)
def test_what_is_no_trace_is_refused(ktui, saved, data, message):
    outcome = ktui("trace", saved(data))
    assert outcome.status == 2 and message in outcome.stderr


def test_unpacking_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(chrome_file, "SIZE_LIMIT", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        chrome_file.parse("bomb", gzip.compress(b" " * 2**22))


@pytest.mark.parametrize("source", ["amd", "torch"])
def test_an_export_is_plain_chrome_format_and_reads_back_whole(ktui, tmp_path, source):
    path = (
        write_trace(tmp_path / "in") if source == "amd" else needs.shared_data("traces/nvidia_torch_profiler")
    )
    out = tmp_path / "out.json"
    before = ktui("trace", path, "-o", out, "--json").json
    after = ktui("trace", out, "--json").json
    assert [key for key in before if before[key] != after[key]] == ["path", "part", "parts", "exported"]
    spans = [event for event in json.loads(out.read_text())["traceEvents"] if event["ph"] == "X"]
    assert len(spans) == before["events"]
    if source == "amd":
        assert (spans[1]["ts"], spans[1]["dur"]) == (0.006, 0.004)
    assert ktui("trace", path, "-o", out).status == 2
    assert ktui("trace", path, "-o", out, "--force").status == 0


def test_a_newer_or_damaged_export_is_refused(ktui, saved):
    document = json.loads(gzip.decompress((needs.SAMPLES / "gemm_relu_pipelined.trace.json.gz").read_bytes()))
    assert "version 2" in ktui("trace", saved({**document, "ktui": {"version": 2}})).stderr
    del document["traceEvents"][5]
    assert "damaged" in ktui("trace", saved(document)).stderr


ODD = st.sampled_from([None, "", "x", "nan", "1e400", -1, 2**70, 1e300, [], {}, True])
FIELD = st.integers(0, 3) | ODD
EVENTS = st.fixed_dictionaries(
    {"ph": st.sampled_from([*"XXXBEbeiMCstf", None]), "ts": st.integers(0, 20) | ODD},
    optional={
        **dict.fromkeys(("pid", "tid", "dur", "id", "cat"), FIELD),
        "name": st.sampled_from(["a", "wait", "thread_name", "process_sort_index"]) | ODD,
        "args": st.dictionaries(st.just("name"), FIELD) | ODD,
    },
)


@given(st.lists(EVENTS, max_size=25))
def test_any_events_give_a_timeline_that_survives_export(events):
    timeline = read_chrome(
        "t", chrome_file.parse("t", json.dumps([span("a", 1, 1), *events]).encode()), Dialect(), Task()
    )
    lay_out(timeline, Task(), by_pipe=True)
    assert study_trace(timeline).summary.events == len(timeline.events)
    assert listed(restore("t", chrome_file.parse("t", b"".join(chrome_chunks(timeline, Task()))))) == listed(
        timeline
    )


def test_a_span_of_negative_duration_is_kept_and_counted(read, saved):
    timeline = read(saved([span("a", 1, 2), span("b", 4, -3)]))
    assert listed(timeline) == [("a", 0, 2000), ("b", 3000, 0)]
    assert timeline.losses == ("Drawn with no length: 1 span of negative duration.",)


def test_a_trace_read_in_batches_with_its_arguments_on_disk(monkeypatch, read, tmp_path):
    monkeypatch.setattr(chrome_file, "_BATCH_BYTES", 3000)
    monkeypatch.setattr(chrome_events, "_SPILLED_BYTES", 1000)
    path = write_torch_trace(tmp_path / "t.json", 500)
    for timeline in (read(path), read(path)):
        assert listed(timeline)[499][1:] == (4_995_375, 6250) and not timeline.losses
        numbers = [
            [json.loads(timeline.events.detail(e))["correlation"] for e in link] for link in timeline.links
        ]
        assert numbers == [[n, n] for n in range(500)]


@given(st.lists(EVENTS, max_size=25), st.sampled_from(["}, {", [{}, {}], float("nan")]), st.integers(0, 300))
def test_batches_give_what_the_whole_document_gives(events, awkward, cut):
    spans = [span("a", n, 1, args={"x": awkward if n % 7 == 6 else n}) for n in range(20)]
    data = json.dumps({"other": {"a": [{}, {}]}, "traceEvents": [*spans, *events], "z": [{}, {}]}).encode()
    found = []
    for size in (100, 2**20):
        with mock.patch.object(chrome_file, "_BATCH_BYTES", size):
            file = chrome_file.parse("t", data[: len(data) - (0 if isinstance(awkward, float) else cut)])
        timeline = read_chrome("t", file, Dialect(), Task())
        found.append((listed(timeline), timeline.losses, timeline.links.tolist()))
    assert found[0] == found[1]
