import subprocess
from pathlib import Path

import pytest

from ktui.config import Config
from ktui.config.schema import DebugSettings
from ktui.model.location import Location
from ktui.workbench.bench import Bench
from tests.support import needs

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("debug") / "my waves"
    subprocess.run([needs.tool("gcc"), "-g", "-O0", HERE / "waves.c", "-o", path], check=True)
    return str(path)


@pytest.fixture(scope="module")
def gdb_bench(tmp_path_factory):
    """Plain gdb also stands in for rocgdb: its convenience variables play the registers."""
    wrapper = tmp_path_factory.mktemp("bin") / "gdb"
    wrapper.write_text(f'#!/bin/sh\n{needs.tool("gdb")} "$@"\nexit $?\n')
    wrapper.chmod(0o755)
    tools = dict.fromkeys(("gdb", "rocgdb"), str(wrapper))
    with Bench(Config(tools=tools, debug=DebugSettings(args=("-nx",)))) as bench:
        yield bench


@pytest.fixture
def empty(tmp_path_factory):
    """A folder with nothing for the file opener to offer."""
    return Location(str(tmp_path_factory.mktemp("empty")))
