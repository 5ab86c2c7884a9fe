"""Scripts whose verdict is known, and the ways in which people check a kernel."""

import textwrap

from ktui.workbench.correctness.runs import run_script
from ktui.workbench.kernel.verdict import exit_status
from tests.support import needs
from tests.support.scripts import write_script

KERNELS = """\
import math
import sys
import unittest

import numpy as np
import tilelang
import tilelang.language as T
import torch
import torch.nn.functional as F


@tilelang.jit(out_idx=[-1])
def scale(n, factor=2.0):
    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
        with T.Kernel(T.ceildiv(n, 64), threads=64) as tile:
            for i in T.Parallel(64):
                y[tile * 64 + i] = x[tile * 64 + i] * factor

    return main


@tilelang.jit
def shift(n, amount=1.0):
    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
        with T.Kernel(T.ceildiv(n, 64), threads=64) as tile:
            for i in T.Parallel(64):
                y[tile * 64 + i] = x[tile * 64 + i] + amount

    return main


@tilelang.jit(out_idx=[1, 2])
def split(n, block=64, negative=1):
    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32"), sign: T.Tensor((n,), "int32")):
        with T.Kernel(T.ceildiv(n, block), threads=64) as tile:
            for i in T.Parallel(block):
                y[tile * block + i] = T.abs(x[tile * block + i])
            for i in T.Parallel(64):
                sign[tile * block + i] = T.if_then_else(x[tile * block + i] < 0, negative, 0)

    return main


x = torch.randn(256, generator=torch.Generator().manual_seed(0)).cuda()
"""

# Each tests `out` against `ref`. They accept a half-precision kernel, and refuse an error of 10%.
WAYS = {
    "assert_close": "torch.testing.assert_close(out, ref, rtol=1e-2, atol=1e-2)",
    "keywords": "torch.testing.assert_close(check_dtype=False, expected=ref, atol=.01, actual=out, rtol=.01)",
    "tuples": "torch.testing.assert_close((ref, out), (ref, ref), rtol=1e-2, atol=1e-2)",
    "allclose": "assert torch.allclose(out, ref, rtol=1e-2, atol=1e-2)",
    "allclose by name": "close = out.allclose(ref, 1e-2, 1e-2)\nprint(close)\nassert close, 'wrong'",
    "isclose": "assert torch.isclose(out, ref, rtol=1e-2, atol=1e-2).all()",
    "max error": "assert (out - ref).abs().max() < 2e-2 * ref.abs().max()",
    "item": "error = (out - ref).norm().item()\nrelative = error / ref.norm().item()\nassert relative < 1e-2",
    "similarity": """
        def difference(a, b):
            a, b = a.double(), b.double()
            return 1 - 2 * (a * b).sum() / (a * a + b * b).sum()
        assert difference(out, ref) < 1e-5
    """,
    "cosine": "assert F.cosine_similarity(out.flatten().float(), ref.flatten().float(), 0).item() > 0.9999",
    "raise": """
        def check(error, limit, strict=True):
            if not 0 <= error <= limit:
                print("too large")
                if strict:
                    raise ValueError(f"error {error}")
        check(float((out - ref).norm() / ref.norm()), 1e-2)
    """,
    "exit": "close = torch.allclose(out, ref, 1e-2, 1e-2)\nif not close:\n    sys.exit('wrong')",
    "collected": """
        failures = []
        def check(name, a, b):
            if (a - b).norm() > 1e-2 * b.norm():
                failures.append(name)
        check("out", out, ref)
        assert not failures
    """,
    "numpy helper": "np.testing.assert_allclose(out.cpu().numpy(), ref.cpu().numpy(), rtol=1e-2, atol=1e-2)",
    "numpy bound": """
        a, b = out.float().cpu().numpy().reshape(-1), ref.float().cpu().numpy().reshape(-1)
        assert np.linalg.norm(a - b) < 1e-2 * np.linalg.norm(b)
    """,
    "numpy allclose": "assert np.allclose(out.cpu().numpy(), ref.cpu().numpy(), rtol=1e-2, atol=1e-2)",
    "unittest": "unittest.TestCase().assertLess(((out - ref).norm() / ref.norm()).item(), 1e-2)",
    "tilelang": """
        from tilelang.utils.tensor import torch_assert_close
        torch_assert_close(out, ref, rtol=1e-2, atol=1e-2)
    """,
}
# These need a kernel that is exact, or a small one.
EXACT_WAYS = {
    "equal": "assert torch.equal(out, ref)",
    "==": "assert (out == ref).all()",
    "!=": "assert (out != ref).sum().item() == 0",
    "nonzero": "wrong = torch.nonzero(out != ref)\nassert len(wrong) == 0",
    "lists": "assert out.tolist() == ref.tolist()",
    "zip": "assert all(math.isclose(a, b) for a, b in zip(out.tolist(), ref.tolist()))",
    "approx": "import pytest\nassert out.cpu().numpy() == pytest.approx(ref.cpu().numpy())",
    "array_equal": "np.testing.assert_array_equal(np.array(out.cpu()), np.array(ref.cpu()))",
    "status": "close = torch.equal(out, ref)\nsys.exit(0 if close else 1)",
    "early return": """
        def check(a, b):
            error = (a - b).abs().max().item()
            if error == 0:
                return
            assert error < 1e-6
        check(out, ref)
    """,
    "rows": "for a, b in zip(out.view(16, 16), ref.view(16, 16)):\n    assert torch.equal(a, b)",
}


def dedented(text):
    return textwrap.dedent(text).strip() + "\n"


def run(bench, folder, *bodies, head=KERNELS, device="cpu", binaries=False, limits=None, **options):
    needs.tool("g++")
    script = write_script(folder, "".join(map(dedented, bodies)), head, device=device, **options)
    return run_script(bench, script, passes=False, binaries=binaries, **(limits or {}))


def outcome(build):
    """The status of each kernel, then the exit status."""
    return (
        *("error" if kernel.error else kernel.check.status for kernel in build.kernels),
        exit_status(build),
    )
