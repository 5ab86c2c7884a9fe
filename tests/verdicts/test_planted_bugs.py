"""A seeded bug in each sample kernel is never green, however the script checks it."""

import random
import textwrap

import pytest

from tests.support.needs import SAMPLES
from tests.verdicts.support import WAYS, dedented, outcome, run

IMPORTS = "import math, sys, unittest\nimport numpy as np, torch, torch.nn.functional as F\n"
HALVES = "a, b = (torch.randn(128, 128, device='cuda').half() / 4 for _ in range(2))\n"
# For each sample, how to get `out` and `ref`, and the edits that each plant a bug.
SUBJECTS = {
    "vector_add": (
        "a, b = torch.randn(2, 2048, device='cuda')\nout, ref = vector_add(a, b), a + b",
        [
            ("] + b[", "] - b["),
            ("T.Parallel(block)", "T.Parallel(block - 128)"),
            ("b[tile * block + i]", "b[i]"),
        ],
    ),
    "softmax": (
        "x = torch.randn(16, 128, device='cuda') * 3\nout, ref = softmax(16, 128)(x), x.softmax(1)",
        [("/= total[i]", "/= total[i] + 1"), ("T.exp(", "T.exp2("), ("x[block * rows, 0]", "x[0, 0]")],
    ),
    "gemm_relu": (
        HALVES + "out, ref = gemm_relu(128, 128, 128, 64, 64, 32)(a, b), torch.relu(a @ b)",
        [("j], 0)", "j], -1)"), ("T.ceildiv(K, block_K)", "K // block_K - 1"), ("a[by *", "a[bx *")],
    ),
    "flash_attention": (
        "q, k, v = torch.randn(3, 1, 128, 64, device='cuda').half()\n"
        "out, ref = attention(1, 128, 64)(q, k, v), F.scaled_dot_product_attention(q, k, v)",
        [("acc[i, j] *= decay[i]", "acc[i, j] *= 1"), ("dim**-0.5", "dim**-0.4"), ("] * decay[i] +", "] +")],
    ),
    "gemm_autotune": (
        HALVES + "out, ref = gemm(128, 128, 128, block_M=64)(a, b), a @ b",
        [("T.clear(acc)", "T.fill(acc, 1)"), ("b[k * block_K,", "b[0,")],
    ),
}


def caught(check):
    body = textwrap.indent(dedented(check), "    ")
    return f"try:\n{body}except (Exception, SystemExit):\n    print('caught')\n"


@pytest.mark.parametrize("sample", SUBJECTS)
def test_a_planted_bug_is_never_a_pass(bench, tmp_path, sample):
    chance, (launch, bugs) = random.Random(sample), SUBJECTS[sample]
    text = (
        IMPORTS
        + "torch.manual_seed(0)\n"
        + (SAMPLES / f"{sample}.py").read_text().partition("if __name__")[0]
    )
    assert outcome(run(bench, tmp_path, launch, *WAYS.values(), head=text)) == ("pass", 0)

    old, new = chance.choice(bugs)
    assert old in text
    broken = text.replace(old, new)
    # One pass among all the ways would show as `pass` or `partial`.
    survived = run(bench, tmp_path, launch, *map(caught, WAYS.values()), head=broken)
    assert outcome(survived) == ("unchecked", 0) and survived.output.count("caught") == len(WAYS)
    assert outcome(run(bench, tmp_path, launch, chance.choice(list(WAYS.values())), head=broken)) == (
        "fail",
        1,
    )
