import lzma
import sys

import pytest

from ktui.config import Config
from ktui.workbench.bench import Bench
from tests.reports.support import RecordedNcu
from tests.support import needs
from tests.timeline.synthetic import write_trace
from tests.timeline.test_amd_tools import ROCPROFV3


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """A folder of the shared reports of kernels with planted faults."""
    needs.module("ncu_report")
    folder = tmp_path_factory.mktemp("planted")
    for name in ("basic", "before", "after"):
        packed = needs.shared_data(f"ncu/planted-{name}.ncu-rep.xz").read_bytes()
        (folder / f"planted-{name}.ncu-rep").write_bytes(lzma.decompress(packed))
    return folder


@pytest.fixture(scope="session")
def recorded_ncu(planted, tmp_path_factory):
    ncu = RecordedNcu(tmp_path_factory.mktemp("ncu"))
    ncu.plan({"report": planted / "planted-basic.ncu-rep"}, {"report": planted / "planted-before.ncu-rep"})
    return ncu


@pytest.fixture(scope="session")
def profiling(recorded_ncu, tmp_path_factory, _private_home):
    """A bench whose ncu and rocprofv3 are stand-ins, for want of a GPU."""
    folder = tmp_path_factory.mktemp("rocm")
    rocprofv3 = folder / "rocprofv3"
    rocprofv3.write_text(f"#!{sys.executable}\nRECORDED = {str(write_trace(folder / 'trace'))!r}{ROCPROFV3}")
    rocprofv3.chmod(0o755)
    tools = {"ncu": str(recorded_ncu.path), "rocprofv3": str(rocprofv3)}
    with Bench(Config(python=sys.executable, tools=tools)) as bench:
        yield bench
