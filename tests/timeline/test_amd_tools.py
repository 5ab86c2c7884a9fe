"""Static order with real LLVM. The decoder and rocprofv3 are stand-ins, for want of AMD hardware."""

import json
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from ktui.config import Config
from ktui.model.errors import InputError, SubjectError
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.vendors.amd.traces.raw import read_raw
from ktui.vendors.features.traces import TraceOptions, TracePart, TraceRequest
from ktui.workbench.bench import Bench
from ktui.workbench.timeline.capturing import capture_trace
from ktui.workbench.timeline.waits import waits_by_site
from tests.support import needs
from tests.timeline import decoding
from tests.timeline.synthetic import write_trace

HERE = Path(__file__).parent
LOSE_DATA, CRASH = 1, 2

ROCPROFV3 = """
import argparse, json, os, shutil, sys
if "--version" in sys.argv:
    sys.exit(print("version: 1.0.0"))
split = sys.argv.index("--")
parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--att", action="store_true", required=True)
for flag in ("library-path", "target-cu", "simd-select", "buffer-size", "shader-engine-mask"):
    parser.add_argument("--att-" + flag)
parser.add_argument("--kernel-include-regex")
parser.add_argument("-d")
options = parser.parse_args(sys.argv[1:split])
if options.kernel_include_regex == "fails":
    sys.exit("Agent not supported")
if options.kernel_include_regex == "absent":
    os.makedirs(options.d)
    open(options.d + "/1_gfx942_code_object_id_1.out", "w").close()
else:
    shutil.copytree(RECORDED, options.d + "/ui_output_agent_1_dispatch_2")
    json.dump([vars(options), sys.argv[split + 1 :]], open(options.d + "/asked.json", "w"))
    print("Data Lost", file=sys.stderr)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    clang = [needs.tool("clang-22", "clang"), "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx942", "-g", "-c"]
    subprocess.run([*clang, HERE / "kernel.s", "-o", folder / "kernel.o"], check=True)
    subprocess.run(
        [needs.tool("ld.lld-22", "ld.lld"), "-shared", "kernel.o", "-o", "kernel.co"], cwd=folder, check=True
    )
    decoding.build_decoder(folder)
    return folder


@pytest.fixture
def entry(read, built):
    return read(built / "kernel.co").sites[0].address


def raw(folder, name, code_object, entry, waves=2, fault=0):
    (folder / name).write_bytes(struct.pack("<4Q", code_object, entry, waves, fault))


@pytest.mark.parametrize("name", ["kernel.s", "kernel.co"])
def test_static_order_links_branches_and_waits(read, built, name):
    timeline = read((HERE if name == "kernel.s" else built) / name)
    assert (timeline.name, timeline.evidence, len(timeline.events)) == ("sum", "estimated", 8)
    # The second wait is for the load before the loop, and later for that of the iteration before.
    assert timeline.links.tolist() == [[1, 0], [4, 2], [4, 3], [6, 3]]
    assert timeline.events.duration[5] == 32
    assert timeline.sites[timeline.events.site[5]].frames[0][1] == 13


def test_static_order_uses_the_counters_of_the_generation(read, tmp_path):
    code = "global_store_dword v0, v1, s[0:1]\nglobal_load_dword v2, v0, s[0:1]\ns_waitcnt vmcnt(0)\n"
    for target, waited in (("gfx942", [[2, 0], [2, 1]]), ("gfx1030", [[2, 1]])):
        (tmp_path / "k.s").write_text(f'.amdgcn_target "amdgcn-amd-amdhsa--{target}"\n{code}')
        assert read(tmp_path / "k.s").links.tolist() == waited


def test_static_order_measures_no_stall(ktui):
    found = ktui("trace", HERE / "kernel.s", "--range", "8:", "--json").json
    assert (found["stall_cycles"], found["classes"]) == (
        None,
        {"tensor": 1, "memory": 2, "branch": 2, "wait": 1},
    )


@pytest.mark.parametrize(
    ("trace", "code", "number", "base"),
    [
        ("77_5_shader_engine_{}_3.att", "77_gfx942_code_object_id_4.out", 4, 0),
        ("sum.kd_v0_se{}.att", "77#offset=0x2000&size=4096.out", 4, 0),
        ("sum.kd_v0_se{}.att", "77#offset=0x2000&size=4096.out", 0, 0x7F00_0000_0000),
    ],
)
def test_a_raw_trace_is_decoded_with_its_code(read, built, entry, tmp_path, trace, code, number, base):
    (tmp_path / code).write_bytes((built / "kernel.co").read_bytes())
    for engine in (0, 2):
        raw(tmp_path, trace.format(engine), number, base + entry)
    timeline = read(tmp_path / trace.format(0), options=TraceOptions(decoder=str(built)))
    assert [lane.name for lane in timeline.lanes][1:3] == ["SE0 SIMD1 w0", "SE2 SIMD0 w0"]
    worst = int(timeline.cost.argmax())
    assert (timeline.sites[worst].text, timeline.cost[worst]) == ("s_waitcnt vmcnt(1)", 1600)
    assert [timeline.sites[row].text for row in waits_by_site(timeline, Task())[worst]] == [
        "global_load_dword v1, v0, s[2:3]"
    ]
    assert (timeline.losses, timeline.clock.seconds[-1], timeline.curves[0].values.max()) == ((), 2e-6, 2)


def test_code_objects_may_be_absent_or_elsewhere(ktui, built, entry, tmp_path):
    (tmp_path / "trace").mkdir()
    raw(tmp_path / "trace", "a.att", 1, entry)
    command = ("trace", tmp_path / "trace", "--decoder", built, "--json")
    bare = ktui(*command).json
    assert (bare["stall_cycles"], bare["hotspots"][0]["text"]) == (1000, "(wait at an unknown address)")
    assert "no code object" in bare["notes"][0]
    (tmp_path / "x_code_object_id_1.out").write_bytes((built / "kernel.co").read_bytes())
    assert ktui(*command, "--code-objects", tmp_path).json["hotspots"][0]["text"] == "s_waitcnt vmcnt(1)"


def test_what_can_go_wrong_in_decoding(read, built, tmp_path):
    options = TraceOptions(decoder=str(built))
    raw(tmp_path, "k_se0.att", 1, 0, waves=0)
    with pytest.raises(InputError, match="Waves ran on CU 3"):
        read(tmp_path, options=options)
    raw(tmp_path, "k_se0.att", 1, 0, fault=LOSE_DATA)
    raw(tmp_path, "k_se1.att", 1, 0, fault=CRASH)
    (tmp_path / "k_se2.att").write_text("junk")
    timeline = read(tmp_path, options=options)
    assert len(timeline.waves) == 2
    for loss, words in zip(timeline.losses, ("crashed", "not a thread trace", "data was lost"), strict=True):
        assert words in loss


def test_impossible_times_from_the_decoder_cost_only_their_own_record():
    step = (6, 0, 4, 100, 0, 0)
    readings = decoding.records(decoding.REALTIME, "<qQ8x", (-(2**63), 1), (90, 2), (110, 3))
    timeline = decoding.decode(
        decoding.wave(90, 110, step) + decoding.wave(0, 2**63 - 1, step, slot=1) + readings
    )
    assert (timeline.span, timeline.clock.cycles.tolist()) == (20, [90, 110])
    assert timeline.losses == ("The decoder gave a wave with impossible times.",)


def test_an_undecoded_trace_says_what_it_needs(ktui):
    outcome = ktui("trace", needs.shared_data("traces/raw_gfx950_gemm"))
    assert outcome.status == 3
    assert "gemm_shader_engine_0_1.att, with 1 more file, is a raw thread trace" in outcome.stderr
    assert "has not been decoded" in outcome.stderr and "/opt/rocm" in outcome.stderr
    assert "From 0.1.7 it is MIT-licensed and runs on any machine" in outcome.stderr


def test_this_machine_decodes_for_a_host_with_no_decoder(built, entry, tmp_path):
    raw(tmp_path, "a.att", 1, entry)
    here = Config(tools={"rocprof-trace-decoder": str(built / "librocprof-trace-decoder.so")})
    with Bench(Config()) as far, Bench(here) as near:
        part = TracePart("a.att", "/only/on/the/host", ("a.att",))
        options = TraceOptions(code_objects=str(tmp_path))
        request = TraceRequest(part, far.host(), lambda *_: tmp_path, options, local_host=near.host())
        assert read_raw(request).totals.stall.sum() == 1000


def test_a_folder_of_code_objects_says_why_it_has_no_trace(ktui, tmp_path):
    (tmp_path / "1_gfx942_code_object_id_1.out").touch()
    outcome = ktui("trace", tmp_path)
    assert outcome.status == 2 and "no .att file" in outcome.stderr and "kernel filter" in outcome.stderr


def test_capture_with_rocprofv3(read, built, tmp_path):
    needs.module("tilelang")
    program = tmp_path / "rocprofv3"
    program.write_text(
        f"#!{sys.executable}\nRECORDED = {str(write_trace(tmp_path / 'recorded'))!r}{ROCPROFV3}"
    )
    program.chmod(0o755)
    script = Script(Location(str(needs.SAMPLES / "gemm_relu.py")), target="gfx942")
    settings = {"filter": "gemm.*", "cu": "3", "simd": "0x5", "buffer": "128", "decoder": str(built)}
    with Bench(Config(tools={"rocprofv3": str(program)})) as bench:
        captured = capture_trace(bench, script, settings)
        with pytest.raises(InputError, match="no kernel matched 'absent'"):
            capture_trace(bench, script, settings | {"filter": "absent"})
        with pytest.raises(SubjectError, match="Agent not supported"):
            capture_trace(bench, script, settings | {"filter": "fails"})
        with pytest.raises(InputError, match="from 0 to 15"):
            capture_trace(bench, script, settings | {"cu": "16"})
    asked, command = json.loads(Path(captured.location.path, "asked.json").read_text())
    assert [asked[f"att_{name}"] for name in ("target_cu", "simd_select", "buffer_size")] == [
        "3",
        "0x5",
        "134217728",
    ]
    assert (asked["kernel_include_regex"], asked["att_library_path"]) == ("gemm.*", str(built))
    assert "python" in command[0] and "lost trace data" in captured.warnings[0]
    assert len(read(captured.location.path).waves) == 2
