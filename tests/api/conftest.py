import lzma
import sys

import pytest

from ktui.config import Config
from ktui.workbench.bench import Bench
from tests.profile.support import RecordedNcu
from tests.support import needs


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
def profiling(recorded_ncu, _private_home):
    """A bench whose ncu answers with recorded reports, for want of a GPU."""
    with Bench(Config(python=sys.executable, tools={"ncu": str(recorded_ncu.path)})) as bench:
        yield bench
