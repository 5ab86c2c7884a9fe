"""Real kernels, run as CPU previews."""

from dataclasses import replace

import pytest

from ktui.model.location import Location
from ktui.workbench.correctness.diagnosis import conclude, diagnose_kernel, diagnosis_record, run_experiments
from ktui.workbench.correctness.prints import read_prints
from tests.tuning.support import PLANTED, PLANTED_BUGS, run_diagnosed, script

EAGER = """
import tilelang, tilelang.language as T, torch

@tilelang.jit
def row_sums(x, block=32):
    M, N = T.const("M, N")
    x: T.Tensor((M, N), "float32")
    y = T.empty((M,), "float32")
    with T.Kernel(T.ceildiv(M, block)) as row:
        sums = T.alloc_fragment((block,), "float32")
        T.clear(sums)
        for k in T.serial(N // block * block):
            for i in T.Parallel(block):
                sums[i] += x[row * block + i, k]
        T.print(sums, msg="sums")
        T.copy(sums, y[row * block])
    return y

row_sums(torch.randn(64, 40, device="cuda"))
"""

MIXED = """
import tilelang, tilelang.language as T, torch

@tilelang.jit
def score_sums(q, k):
    q: T.Tensor((16, 16), "float16")
    k: T.Tensor((16, 64), "float16")
    y = T.empty((16,), "float32")
    with T.Kernel(1):
        a, b = T.alloc_shared((16, 16), "float16"), T.alloc_shared((16, 64), "float16")
        scores, sums = T.alloc_fragment((16, 64), "float32"), T.alloc_fragment((16,), "float32")
        T.copy(q, a)
        T.copy(k, b)
        T.clear(scores)
        T.gemm(a, b, scores)
        T.reduce_sum(scores, sums, dim=1)
        T.copy(sums, y)
    return y

q, k = torch.randn(16, 16).half(), torch.randn(16, 64).half()
torch.testing.assert_close(score_sums(q, k), (q.float() @ k.float()).sum(1), rtol=0.1, atol=0.1)
"""


def on_cpu(script):
    return replace(script, target="cpu")


@pytest.mark.parametrize(("pattern", "overrides", "args"), PLANTED_BUGS)
def test_planted_bugs_are_named(bench, pattern, overrides, args):
    record = diagnosis_record(run_diagnosed(bench, on_cpu(script(PLANTED, *args, **overrides))))
    assert record["pattern"]["name"] == pattern
    assert record["tile"] == (32, 32)


def test_a_ragged_shape_finds_what_the_scripts_shape_hides(bench):
    experiments = run_experiments(bench, on_cpu(script(bug="edge")), "shapes")
    assert [(e.change, e.passed) for e in experiments] == [
        ("M=32 N=32 K=32", True),
        ("M=72 N=72 K=72", False),
        ("M=64 N=64 K=64", True),
    ]
    assert "missing mask" in conclude(experiments)
    small, ragged, _ = experiments
    assert "wrong with two" in conclude([small, ragged, replace(ragged, name="two tiles")])


def test_pipelining_off_clears_the_pipeline_of_a_bad_tile(bench):
    assert "not the cause" in conclude(run_experiments(bench, on_cpu(script(bug="tile")), "pipelining"))


def test_a_wide_sum_of_narrow_products_is_only_as_exact_as_they_are(bench, tmp_path):
    (tmp_path / "mixed.py").write_text(MIXED)
    found = diagnose_kernel(run_diagnosed(bench, on_cpu(script(tmp_path / "mixed.py")))).observation.reduction
    assert (found.dtype, found.accum, found.length) == ("float16", "float32", 64)


def test_an_eager_kernel_with_a_reference_a_dropped_tail_and_prints(bench, tmp_path):
    (tmp_path / "sums.py").write_text(EAGER)
    kernel = run_diagnosed(bench, replace(on_cpu(script(tmp_path / "sums.py")), reference="x.sum(1)"))
    assert diagnose_kernel(kernel).pattern.name == "ragged-edge"
    groups = read_prints(bench, Location(kernel.extras.print_log)).groups
    assert [(group.message, len(group.values)) for group in groups] == [("sums", 32)] * 2
