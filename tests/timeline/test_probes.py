import dataclasses
import struct

import pytest

from ktui.model.errors import InputError, SubjectError
from ktui.model.kernel import Kernel
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.vendors.nvidia.onhost.probes import Probe
from ktui.vendors.nvidia.onhost.warp_records import WarpsTraced
from ktui.vendors.nvidia.trace_capture import warp_timeline
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.building import build_script
from ktui.workbench.timeline.capturing import capture_trace
from tests.support import needs

GEMM = needs.SAMPLES / "gemm_relu.py"


def source_line(path, number):
    return path.read_text().split("\n")[number - 1].strip()


def test_probed_kernels_compile_and_each_span_has_its_line(monkeypatch):
    needs.module("tilelang")
    monkeypatch.setenv("PYTHONPATH", str(needs.ROOT))
    from tests.timeline.probing import ProbingSpec  # It loads torch.

    plans = []
    with Bench() as bench:

        def build(stages, binaries):
            script = Script(Location(str(GEMM)), target="sm_90a", overrides={"stages": stages})
            return build_script(
                bench,
                script,
                passes=False,
                binaries=binaries,
                extensions=[ProbingSpec()],
                on_event=plans.append,
            ).kernels[0]

        piped, _ = build(3, binaries=True), build(0, binaries=False)
    assert piped.error is None and piped.resources.spill_bytes == 0
    assert piped.binary.listings["PTX"].count("%clock;") >= len(plans[0].fine)
    for plan, copy in zip(plans, ("TMA", "copy"), strict=True):
        assert f"{copy} a → a_tile, {copy} b → b_tile" in [probe.text for probe in plan.coarse]
        lines = {probe.text: source_line(GEMM, probe.line) for probe in plan.fine if probe.exact}
        assert lines[f"{copy} a → a_tile"].startswith("T.copy(a[")
        assert lines[f"{copy} b → b_tile"].startswith("T.copy(b[")
        assert (lines["fill acc"], lines["gemm → acc"]) == ("T.clear(acc)", "T.gemm(a_tile, b_tile, acc)")
    waits = [probe.text for probe in plans[0].fine if probe.kind == "wait"]
    assert waits == ["barrier", "wait for a free slot", "wait for data"]


def record(**changes):
    """One warp, whose 32-bit clock wraps."""
    marks = [(2**32 - 90, 0), (2**32 - 10, 1), (90, 0), (390, 1)]
    warp = struct.pack("<6Q", 5000, 2**32 - 100, 5300, 500, 7, 80) + b"".join(
        struct.pack("<2I", *m) for m in marks
    )
    probes = [Probe("wait for data", "wait", loads=True), Probe("gemm", "tensor")]
    traced = WarpsTraced(0, tuple(probes), False, (b"", warp), 1.0, 1.03, "events", "H100", None, None)
    return dataclasses.replace(traced, **changes)


def test_marks_become_spans_across_a_wrap_of_the_clock():
    timeline = warp_timeline(Kernel(0, "k", "sm_90a"), record(), {})
    assert (timeline.events.duration.tolist(), timeline.lanes[0].name) == (
        [80, 100, 300, 110],
        "warp 1 consumer",
    )
    assert timeline.verdict == "Loads are exposed (59% of the loop) · probes cost +3.0% · outputs identical"


def test_changed_outputs_and_a_missing_block_are_refused():
    kernel = Kernel(0, "k", "sm_90a")
    with pytest.raises(SubjectError, match=r"differ by up to 0\.5"):
        warp_timeline(kernel, record(difference=0.5), {})
    assert "vary" in warp_timeline(kernel, record(difference=0.5, own_difference=0.4), {}).facts["outputs"]
    with pytest.raises(InputError, match="chosen block"):
        warp_timeline(kernel, record(warps=[b""]), {})


def test_the_samples_show_what_a_pipeline_hides(read):
    piped, plain = (
        read(needs.SAMPLES / f"gemm_relu_{name}.trace.json.gz") for name in ("pipelined", "unpipelined")
    )
    assert piped.verdict.startswith("Loads are hidden") and plain.verdict.startswith("Loads are exposed")
    assert [lane.name.split()[-1] for lane in piped.lanes] == ["producer", *["consumer"] * 4, *["idle"] * 3]
    gemm = next(site for site in piped.sites if site.kind == "tensor")
    assert source_line(GEMM, gemm.frames[0][1]).startswith("T.gemm(")


@pytest.mark.skipif(needs.has_gpu(), reason="there is a GPU")
def test_capture_without_a_gpu_says_so(ktui):
    outcome = ktui("trace", GEMM)
    assert outcome.status == 3 and "needs a GPU" in outcome.stderr


@pytest.mark.gpu
def test_capture_tells_a_pipelined_gemm_from_a_plain_one(bench, read):
    scripts = (
        Script(Location(str(GEMM)), args=("--size", "4096"), overrides={"stages": stages})
        for stages in (3, 0)
    )
    piped, plain = (read(capture_trace(bench, script, {"block": "3,16"}).location.path) for script in scripts)
    assert (piped.facts["outputs"], plain.facts["outputs"], piped.facts["block"]) == (
        "identical",
        "identical",
        515,
    )
    assert piped.facts["exposed_load_percent"] < plain.facts["exposed_load_percent"]
    assert piped.lanes[0].name == "warp 0 producer"
    assert (
        sum(hits for site, hits in zip(piped.sites, piped.totals.hits, strict=True) if site.kind == "tensor")
        == 4 * 64
    )
