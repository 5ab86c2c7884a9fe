import functools
import lzma

import pytest

from ktui.config import Config
from ktui.model.location import Location
from ktui.workbench import reports
from ktui.workbench.bench import Bench
from tests.reports.support import RecordedNcu
from tests.support import needs


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The path of one of the shared reports, unpacked."""
    folder = tmp_path_factory.mktemp("reports")

    @functools.cache
    def unpack(name):
        needs.module("ncu_report")
        path = folder / f"{name}.ncu-rep"
        path.write_bytes(lzma.decompress(needs.shared_data(f"ncu/{name}.ncu-rep.xz").read_bytes()))
        return path

    return unpack


@pytest.fixture(scope="session")
def load(bench):
    return functools.cache(lambda path: reports.load_report(bench, Location(str(path))))


@pytest.fixture(scope="session")
def ncu(tmp_path_factory):
    needs.module("ncu_report")
    return RecordedNcu(tmp_path_factory.mktemp("ncu"))


@pytest.fixture(scope="session")
def capturing(ncu, _private_home):
    """A bench whose ncu is the stand-in."""
    with Bench(Config(tools={"ncu": str(ncu.path)})) as bench:
        yield bench
