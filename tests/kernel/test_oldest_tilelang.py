import sys
from pathlib import Path

from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.bench import Bench
from ktui.workbench.correctness.runs import run_script
from tests.support import needs
from tests.support.scripts import write_script


def test_the_oldest_supported_tilelang_lowers_builds_and_runs(monkeypatch, tmp_path):
    oldest = Path(sys.prefix, "oldest")
    if not oldest.is_dir():
        needs.missing("`make setup` has not installed the oldest TileLang")
    needs.tool("nvcc")
    monkeypatch.setenv("PYTHONPATH", str(oldest))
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
