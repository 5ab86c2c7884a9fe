import json
import shutil

import numpy as np
import pytest
import simdjson
from hypothesis import given
from hypothesis import strategies as st

from ktui.analysis.timeline import cache, clock
from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.vendors.amd.traces.folder import UNREADABLE
from ktui.vendors.amd.traces.wave_file import read_wave
from ktui.workbench.files.kinds import kind_of, probe
from ktui.workbench.timeline.exporting import export_trace
from ktui.workbench.timeline.opening import open_trace
from ktui.workbench.timeline.waits import waits_by_site
from ktui.workbench.timeline.wording import event_fields
from tests.support import needs
from tests.support.sshd import remote, sshd  # noqa: F401
from tests.timeline.synthetic import dump, write_trace

SETS = ("gfx950_flash_attn", "gfx950_vec_add", "gfx950_hgemm_splitk", "gfx950_pa_mqa_fp4")


def dispatch(name):
    return next(needs.shared_data(f"traces/{name}").iterdir())


def rewrite(path, change):
    document = json.loads(path.read_text())
    change(document)
    dump(path, document)


@pytest.mark.parametrize("name", SETS)
def test_totals_and_top_stalls_equal_the_reference(ktui, name):
    expected = json.loads(needs.shared_data("traces/reference.json").read_text())[name]
    for _ in ("parsed", "cached"):
        found = ktui("trace", dispatch(name).parent, "--json").json
        assert (found["waves"], found["events"]) == (expected["waves"], expected["instructions"])
        assert [found["begin"], found["end"]] == expected["span"]
        assert all(found[f"{key}_cycles"] == expected[key] for key in ("latency", "stall", "idle"))
        top = [[one["row"], one["text"], one["stall_cycles"]] for one in found["hotspots"][:3]]
        assert top == expected["top3_stall"]
        assert found["clock_mhz"] == expected["gfxclk_mhz"]["SE0"][1]
        assert not found["partial"]
        waited = [text for one in found["hotspots"] for text in one["waits_for"]]
        assert len(waited) == sum(len(one["waits_on"]) for one in found["hotspots"]) and "load" in waited[0]


@pytest.mark.parametrize("name", SETS)
def test_every_row_and_wait_agrees_with_the_decoder(read, name):
    timeline, folder = read(dispatch(name)), dispatch(name)
    totals = timeline.totals
    ours = np.stack([totals.hits, totals.latency, totals.stall, totals.idle], 1).tolist()
    assert ours == [row[6:10] for row in json.loads((folder / "code.json").read_text())["code"]]
    theirs = {}
    for file in folder.glob("se*_wv*.json"):
        for wait, loads in json.loads(file.read_text())["wave"]["waitcnt"] or ():
            theirs.setdefault(wait, set()).update(row for row, _ in loads)
    assert {wait: set(loads) for wait, loads in waits_by_site(timeline, Task()).items()} == theirs


def test_the_folder_its_parent_and_any_file_in_it_open(bench, read):
    folder = dispatch("gfx950_hgemm_splitk")
    for path in (folder, folder.parent, *folder.iterdir()):
        assert kind_of(probe(bench, Location(str(path)))) == "trace"
        assert len(read(path).events) == 3596


def test_a_folder_of_kernels_is_not_a_trace(bench, tmp_path):
    write_trace(tmp_path / "ui_output_agent_1_dispatch_1")
    (tmp_path / "kernel.py").touch()
    assert kind_of(probe(bench, Location(str(tmp_path)))) == "folder"


def test_the_layout_before_version_3(read):
    timeline = read(needs.shared_data("traces/legacy_rocprofv2_attn_fwd"))
    assert (len(timeline.waves), len(timeline.events)) == (4, 92992)
    assert timeline.sites[int(timeline.cost.argmax())].text == "s_waitcnt lgkmcnt(0)"
    assert "records no stalls" in timeline.notes[0]
    assert timeline.curves[0].values[-1] == 0 < timeline.curves[0].values.max()


def test_pc_sampling_has_counts_and_no_cycles(ktui):
    found = ktui("trace", needs.shared_data("traces/rcv_pcsampling"), "--json").json
    assert (found["lanes"], found["waves"], found["events"], found["stall_cycles"]) == (0, 0, 0, None)
    top = found["hotspots"][0]
    assert (top["text"], top["stall_samples"], top["cause"]) == ("s_barrier", 153, "barrier")


def test_version_3_1_with_its_extra_members(read, tmp_path):
    plain = read(write_trace(tmp_path / "plain"))
    folder = write_trace(tmp_path / "newer", version="3.1.0")
    rewrite(
        folder / "occupancy.json",
        lambda d: d.update(
            {"0": [[*row, 0, 0, 0, 7, 0] for row in d["0"]], "events": {"0": [{"kind": "dispatch"}]}}
        ),
    )
    rewrite(folder / "se0_sm0_sl0_wv0.json", lambda d: [row.append(9) for row in d["wave"]["instructions"]])
    rewrite(folder / "filenames.json", lambda d: d.update(other_simd_filenames={"0": [["x.json", 1, 2]]}))
    newer = read(folder)
    assert newer.totals.stall.tolist() == plain.totals.stall.tolist()
    assert newer.curves[0].values.tolist() == [1, 2, 1, 0]
    assert waits_by_site(newer, Task()) == {3: (2,), 5: (1,)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-8"])
def test_files_that_an_editor_saved(read, tmp_path, encoding):
    folder = write_trace(tmp_path)
    for file in list(folder.iterdir()):
        text = json.dumps(json.loads(file.read_text()), indent=1).replace("\n", "\r\n")
        file.unlink()
        file.with_suffix(".JSON").write_bytes(text.encode(encoding))
    timeline = read(folder)
    assert (len(timeline.events), timeline.losses, timeline.sites[0].text) == (48, (), "kernel")


def test_a_missing_or_cut_wave_loses_only_itself(ktui, tmp_path):
    folder = write_trace(tmp_path, waves=4)
    whole = ktui("trace", folder, "--json").json
    (folder / "se0_sm0_sl0_wv0.json").unlink()
    cut = folder / "se0_sm2_sl0_wv0.json"
    cut.write_bytes(cut.read_bytes()[:200])
    found = ktui("trace", folder, "--json").json
    assert (found["partial"], found["waves"], found["lost_waves"], found["lanes"]) == (True, 2, 2, 4)
    assert found["stall_cycles"] * 2 == whole["stall_cycles"]
    text = ktui("trace", folder).stdout
    assert (
        "PARTIAL" in text
        and "(missing)" in text
        and "se0_sm2_sl0_wv0.json (cut off" in " ".join(text.split())
    )


def test_each_kind_of_emptiness_has_its_own_message(ktui, tmp_path):
    nothing = ktui("trace", tmp_path)
    assert nothing.status == 2 and "There is no trace in" in nothing.stderr
    folder = write_trace(tmp_path / "empty", waves=0)
    # On RDNA, bit 7 of a CU is its shader array.
    dump(folder / "occupancy.json", {"0": [[5, 4, 0, 0, 1, 1], [9, 0x86, 0, 0, 1, 1]]})
    assert "No wave ran on the traced CU in empty.\nWaves ran on CU 4, 6." in ktui("trace", folder).stderr
    folder = write_trace(tmp_path / "lossy")
    rewrite(folder / "se0_sm0_sl0_wv0.json", lambda d: d.update(num_stitched=20))
    assert "Trace data was lost" in ktui("trace", folder, "--json").json["losses"][0]


def test_dispatches_with_waves_come_first_and_can_be_chosen(ktui, tmp_path):
    for number, waves in ((1, 0), (10, 3), (9, 2)):
        write_trace(tmp_path / f"ui_output_agent_7_dispatch_{number}", waves=waves)
    (tmp_path / "55_7_shader_engine_0_10.att").touch()
    found = ktui("trace", tmp_path, "--json").json
    assert [part.rpartition("_")[2] for part in found["parts"]] == ["9", "10", "1"]
    assert ktui("trace", tmp_path, "--part", "10", "--json").json["waves"] == 3
    assert ktui("trace", tmp_path / "55_7_shader_engine_0_10.att", "--json").json["waves"] == 3
    assert "There are:" in ktui("trace", tmp_path, "--part", "zzz").stderr


def test_without_code_the_classes_remain(read, tmp_path):
    folder = write_trace(tmp_path)
    (folder / "code.json").unlink()
    timeline = read(folder)
    assert timeline.sites[int(timeline.cost.argmax())].text == "(wait at an unknown address)"
    assert timeline.totals.stall.sum() == 6 * 260


def test_an_index_cannot_name_files_outside_its_folder(read, tmp_path):
    folder = write_trace(tmp_path / "trace")
    shutil.move(folder / "se0_sm0_sl0_wv0.json", tmp_path / "outside.json")
    rewrite(
        folder / "filenames.json",
        lambda d: d["wave_filenames"]["0"]["0"]["0"]["0"].__setitem__(0, "../outside.json"),
    )
    assert [wave.lost for wave in read(folder).waves] == [True, False]


def test_source_snapshots_are_kept(read, tmp_path):
    folder = write_trace(tmp_path)
    dump(folder / "snapshots.json", {"/": {"src": {"kernel.py": "source_0_kernel.py"}}})
    (folder / "source_0_kernel.py").write_text("pass\n")
    assert read(folder / "source_0_kernel.py").sources == {"/src/kernel.py": "pass\n"}


def test_lanes_are_known_before_any_wave_is_read(read, tmp_path):
    folder, outlines = write_trace(tmp_path, waves=5), []

    def take(outline):
        outlines.append(outline)
        (folder / "se0_sm0_sl0_wv0.json").unlink()

    timeline = read(folder, on_outline=take)
    assert [lane.name for lane in outlines[0].lanes] == [lane.name for lane in timeline.lanes]
    assert (outlines[0].begin, outlines[0].end, timeline.waves[0].lost) == (
        timeline.begin,
        timeline.end,
        True,
    )


def test_a_damaged_cache_is_made_again(read, tmp_path):
    folder = write_trace(tmp_path)
    expected = read(folder).events.start.tolist()
    cache.finish_writing()
    assert not read(folder).events.start.flags.writeable
    (file,) = cache.cache_folder("timelines").iterdir()
    file.write_bytes(file.read_bytes()[:-40])
    assert read(folder).events.start.tolist() == expected


def test_smoothing_steadies_a_coarse_clock(read, tmp_path):
    timeline = read(write_trace(tmp_path, iterations=40, clock_samples=400))
    rough, smooth = (clock.clock_curve(timeline.clock, window).values for window in (1, 64))
    assert np.ptp(rough) > 1000 and np.abs(smooth - 2000).max() < 50


def test_a_remote_trace(remote, tmp_path):  # noqa: F811
    location = Location(str(write_trace(tmp_path / "run" / "dispatch").parent), "gpu1")
    trace = open_trace(remote, location)
    assert (len(trace.timeline.events), trace.location.host) == (48, "gpu1")
    (tmp_path / "run" / "dispatch" / "se0_sm0_sl0_wv0.json").write_text("{")
    assert len(open_trace(remote, location).timeline.events) == 24


@given(st.data())
def test_damaged_files_never_crash_the_reader(bench, tmp_path_factory, data):
    folder = write_trace(tmp_path_factory.mktemp("damaged"), iterations=1)
    file = data.draw(st.sampled_from(sorted(folder.iterdir())))
    text = file.read_text()
    at = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.sampled_from(["-", "9" * 19, "null", "[", "]", "[]", '"', "1.5", "{}", "", ","]))
    file.write_text(text[:at] + junk + text[at + data.draw(st.integers(0, 8)) :])
    try:
        timeline = open_trace(bench, Location(str(folder))).timeline
    except InputError:
        assert file.name == "filenames.json"
    else:
        assert timeline.totals.hits.sum() == len(timeline.events) >= 8


def test_short_waves_are_read_together_and_a_bad_one_is_lost_alone(read, tmp_path):
    folder = write_trace(tmp_path, waves=6, iterations=1)
    whole = read(folder)
    rewrite(folder / "se0_sm1_sl0_wv0.json", lambda d: d["wave"]["instructions"][3].__setitem__(3, -4))
    rewrite(folder / "se0_sm2_sl0_wv0.json", lambda d: d["wave"]["instructions"].reverse())
    timeline = read(folder)
    assert [wave.lost for wave in timeline.waves] == [False, False, True, False, False, False]
    assert timeline.events.start.tolist() == np.delete(whole.events.start, range(16, 24)).tolist()
    assert "se0_sm1_sl0_wv0.json" in timeline.losses[0]


def test_counters_of_the_traced_cu_become_curves(read, tmp_path):
    folder = write_trace(tmp_path)
    rewrite(folder / "filenames.json", lambda d: d.update(counter_names=list("ABCDE")))
    samples = [[100_000 + 100 * n, n, 0, 0, 0, 1, 0] for n in (1, 2, 3, 7)]
    dump(folder / "se0_perfcounter.json", {"data": [*samples, [5, 9, 9, 9, 9, 2, 0], [8, 6, 0, 0, 0, 1, 1]]})
    curves = {curve.name: curve for curve in read(folder).curves}
    assert curves["A, SE0"].values.tolist() == [1, 2, 3, 0, 7, 0]
    assert (curves["A, SE0"].times[3], curves["E, SE0"].values[0]) == (100_400, 6)
    (folder / "se0_perfcounter.json").write_text('{"data":[[1,')
    timeline = read(folder)
    assert (len(timeline.curves), timeline.losses) == (1, ())
    assert "counters are missing" in timeline.notes[0]


def test_a_marker_gives_its_value_to_the_instruction_that_wrote_it(read, tmp_path):
    folder = write_trace(tmp_path, iterations=2, body=[("s_ttracedata", 11, 0, 4), ("s_nop 0", 9, 4, 4)])
    rewrite(folder / "filenames.json", lambda d: d.update(shaderdata_filenames={"0": [["m.json", 0, 9]]}))
    records = [[100_009, 2**63, 1, 1, 0, 0], [100_016, 255, 1, 1, 0, 0], [100_016, 7, 5, 1, 0, 0]]
    dump(folder / "m.json", {"records": records})
    export_trace(read(folder), tmp_path / "exported.json")
    timeline = read(tmp_path / "exported.json")
    values = {event: dict(event_fields(timeline, event, ())).get("Value") for event in range(12)}
    assert {event: text for event, text in values.items() if text} == {
        6: f"0x8000000000000000 = {2**63}",
        9: "0xff = 255",
    }


@pytest.mark.parametrize("indent", [None, 1])
def test_a_long_wave_is_read_in_pieces_and_any_cut_is_seen(tmp_path, indent):
    document = json.loads(
        (write_trace(tmp_path, waves=1, iterations=2000) / "se0_sm0_sl0_wv0.json").read_text()
    )
    data, parser = json.dumps(document | {"name": 'a "[1]"'}, indent=indent).encode(), simdjson.Parser()
    assert read_wave(parser, data).records.tolist() == document["wave"]["instructions"]
    for size in (*range(20_000, len(data), 29_989), *range(len(data) - 60, len(data))):
        with pytest.raises(UNREADABLE):
            read_wave(parser, data[:size])
