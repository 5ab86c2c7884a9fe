import os
import subprocess
import sys

import pytest

from tests.support import needs

DUMPING = """
import contextlib
import tilelang
from tilelang import tvm
from tilelang.backend.target import determine_target
from does_not_compile import odd_gemm
from gemm_relu import gemm_relu

def lower(function, *instruments):
    target = determine_target({"kind": "cuda", "arch": "sm_90a"}, return_object=True)
    with tvm.transform.PassContext(opt_level=3, instruments=instruments), target:
        tilelang.lower(function, target=target)

with contextlib.suppress(Exception):
    lower(odd_gemm.get_tir(320))
lower(gemm_relu.get_tir(256, 256, 256, stages=2))
lower(gemm_relu.get_tir(256, 256, 256), tvm.ir.instrument.DumpIR("dump_ir"))
"""


@pytest.fixture(scope="session")
def dumps(tmp_path_factory):
    """TileLang's own output. `trace` holds three runs: the newest, one with two stages, and a failure."""
    needs.module("tilelang")
    folder = tmp_path_factory.mktemp("dumps")
    (folder / "build.py").write_text(DUMPING)
    variables = {"TL_LOWER_TRACE": "1", "TL_LOWER_TRACE_DIR": "trace", "PYTHONPATH": str(needs.SAMPLES)}
    env = {**os.environ, **variables, "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([sys.executable, "build.py"], cwd=folder, env=env, check=True, capture_output=True)
    return folder
