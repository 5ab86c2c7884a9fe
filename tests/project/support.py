"""A small package of kernels, with its tests."""

import subprocess
import textwrap

from ktui.workbench.project.subjects import locate_subject
from tests.support import needs

KERNELS = """\
import tilelang
import tilelang.language as T

from .sizes import BLOCK


@tilelang.jit(out_idx=[-1])
def scale(n, factor=2.0):
    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
        with T.Kernel(T.ceildiv(n, BLOCK), threads=64) as tile:
            for i in T.Parallel(BLOCK):
                y[tile * BLOCK + i] = x[tile * BLOCK + i] * factor

    return main


@tilelang.jit
def unlowerable(n):
    @T.prim_func
    def main(x: T.Tensor((n, n), "float32")):
        with T.Kernel(1, threads=64):
            for i in T.Parallel(n):
                for j in T.Pipelined(n, num_stages=2):
                    x[i, j] = 0

    return main
"""

FILES = {
    "pyproject.toml": '[tool.pytest.ini_options]\naddopts = "-n 2 --strict-markers"\nmarkers = ["gpu"]\n',
    "src/mylib/__init__.py": "from .ops import double\n",
    "src/mylib/sizes.py": "BLOCK = 64\n",
    "src/mylib/kernels.py": KERNELS,
    "src/mylib/ops.py": "from . import kernels\n\n\ndef double(x):\n    return kernels.scale(x.numel())(x)\n",
    "src/mylib/bench.py": """\
        import torch

        from .ops import double

        if __name__ == "__main__":
            x = torch.randn(256, device="cuda")
            torch.testing.assert_close(double(x), x * 2)
        """,
    "tests/factor.txt": "2",
    "tests/conftest.py": """\
        import pathlib

        import pytest
        import torch


        @pytest.fixture
        def factor():
            return float(pathlib.Path(__file__).with_name("factor.txt").read_text())


        def pytest_collection_modifyitems(items):
            if sum(item.originalname == "test_double" for item in items) == 1:
                raise pytest.UsageError("test_double needs all its sizes")


        def pytest_runtest_setup(item):
            if "gpu" in item.keywords and not torch.cuda.is_available():
                pytest.skip("no GPU")
        """,
    "tests/test_ops.py": """\
        import pytest
        import torch

        import mylib


        @pytest.mark.gpu
        @pytest.mark.parametrize("n", [128, 256])
        def test_double(n, factor):
            x = torch.randn(n, device="cuda")
            assert torch.allclose(mylib.double(x), x * factor)


        def test_nothing():
            assert 1 + 1 == 2
        """,
}


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return folder


def write_project(folder, **tests):
    """Each keyword names a further file in `tests`."""
    head = "import pytest\nimport torch\nimport mylib\n"
    more = {f"tests/{name}.py": head + textwrap.dedent(text).lstrip("\n") for name, text in tests.items()}
    return write_files(folder, FILES | more)


def git(folder, *args):
    subprocess.run([needs.tool("git"), *args], cwd=folder, check=True, capture_output=True)


def subject(bench, folder, text):
    return locate_subject(bench, f"{folder}/{text}")
