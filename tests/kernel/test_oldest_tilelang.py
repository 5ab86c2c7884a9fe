import os
import sys
from pathlib import Path

from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.bench import Bench
from ktui.workbench.correctness.runs import run_script
from ktui.workbench.kernel.building import build_script
from tests.project.test_reuse import EAGER
from tests.support import needs
from tests.support.scripts import write_script


def use_release_in(folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(folder))
    # Other tests import TileLang here, and it then exports the paths of its own headers and libraries.
    for name in [name for name in os.environ if name.startswith(("TL_", "TVM_"))]:
        monkeypatch.delenv(name)


def test_the_oldest_supported_tilelang_lowers_builds_and_runs(monkeypatch, tmp_path):
    oldest = Path(sys.prefix, "oldest")
    if not oldest.is_dir():
        needs.missing("`make setup` has not installed the oldest TileLang")
    needs.tool("nvcc")
    use_release_in(oldest, monkeypatch)
    gemm = Script(Location(str(needs.SAMPLES / "gemm_relu.py")), args=("--size", "128"), device="cpu")
    tuned = "tuned = tilelang.autotune(configs=[{'block': 32}], ref_prog=lambda x: x * 2)(scale)\ntuned(256)"
    with Bench() as bench:
        build = run_script(bench, gemm, binaries=False)
        (small,) = run_script(bench, write_script(tmp_path, tuned, device="cpu")).kernels
    (kernel,) = build.kernels
    assert (build.versions["tilelang"], build.error, kernel.error) == ("0.1.15", None, None)
    assert kernel.check.status == small.check.status == "pass"
    assert {"TMA", "wgmma"} <= {operation.path for operation in kernel.operations}
    assert any(link.exact for link in kernel.source.links) and small.resources.registers


def test_the_release_that_tilekernels_needs_lowers_and_builds(bench, monkeypatch, tmp_path):
    early = Path(sys.prefix, "early")
    if not early.is_dir():
        needs.missing("`make setup` has not installed TileLang 0.1.11")
    needs.tool("nvcc")
    body = """
        from tilelang.utils.target import determine_target
        import sys
        print(determine_target(return_object=True).attrs["arch"])
        torch.testing.assert_close(scale(256)(x), x * 2)
        # A kernel is built for a device without one, as long as nothing launches it.
        sys.modules["ktui.worker.run.state"].RunState.on_device = lambda *_: True
        assert "TVMFFI" in scale(128).get_host_source()
        """
    script = write_script(tmp_path, body, target="sm_80", device="cpu")
    assert "This is tilelang 0.1.16" in build_script(bench, script).error.message
    use_release_in(early, monkeypatch)
    with Bench() as other:
        build = run_script(other, script, binaries=False)
        (eager,) = build_script(other, write_script(tmp_path, "", EAGER), binaries=False).kernels
    previewed, for_device = build.kernels
    assert (build.error, build.output.strip(), eager.line) == (None, "sm_80", 12)
    assert previewed.check.status == "unchecked" and "0.1.11" in previewed.not_run
    assert for_device.binary and len(for_device.passes) == len(previewed.passes) > 50
