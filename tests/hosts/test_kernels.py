"""Real TileLang behind a real sshd."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from ktui.hosts.job import LinkLostError
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.building import build_script
from tests.hosts.jobs import FAMILY
from tests.support import needs, processes
from tests.support.screen import running
from tests.support.sshd import running_sshd

MAIN = """\
import torch
from adding import vector_add

a, b = torch.randn(2048, device="cuda"), torch.randn(2048, device="cuda")
torch.testing.assert_close(vector_add(a, b), a + b)
"""


@pytest.fixture(scope="module")
def server():
    needs.module("tilelang")
    with running_sshd() as server:
        yield server


@pytest.fixture(scope="module")
def remote(server):
    with Bench(server.config()) as bench:
        yield bench


@pytest.fixture
def main(tmp_path):
    (folder := tmp_path / "it's $(my) 核").mkdir()
    shutil.copy(needs.SAMPLES / "vector_add.py", folder / "adding.py")
    (folder / "main.py").write_text(MAIN)
    return folder / "main.py"


def test_a_local_script_runs_there_and_speaks_of_local_paths(remote, main):
    build = build_script(remote, Script(Location(str(main)), "gpu1"), run=True, passes=False)
    (kernel,) = build.kernels
    assert (build.failed, kernel.check.status, kernel.file) == (
        False,
        "pass",
        str(main.with_name("adding.py")),
    )
    assert {str(main), kernel.file} <= set(build.sources)


async def test_a_remote_script_is_watched_and_shown_beside_another_host(remote, bench, main, monkeypatch):
    monkeypatch.setitem(remote._hosts, "local", bench.host("local"))
    async with running(remote, Location(str(main), "gpu1"), size=(200, 45)) as screen:
        workspace = screen.app.workspace

        def source():
            return (
                workspace.kernel.value
                and workspace.kernel.value.source
                and workspace.kernel.value.source.text
            )

        await screen.until(source)
        module = main.with_name("adding.py")
        module.write_text(module.read_text().replace("threads=128", "threads=64"))
        await screen.until(lambda: "__launch_bounds__(64" in (source() or ""))
        await screen.press("H")
        await screen.answer("local")
        await screen.see("Compare side by side")
        await screen.answer("Compare")
        await screen.until(lambda: [pane.scope for pane in screen.app.slots.placed] == ["kernel"] * 2)
        await screen.until(lambda: screen.text().count("64 threads") == 2)


def test_a_link_cut_during_a_build_leaves_no_process(remote, server, main):
    def cut_once_running():
        processes.eventually(lambda: "sleep 703 " in processes.marked(server.mark).values())
        server.wire.cut()

    main.write_text(f"import os; os.system({FAMILY + 'wait'!r})")
    remote.attendant.on_status = None
    with ThreadPoolExecutor() as pool, pytest.raises(LinkLostError):
        pool.submit(cut_once_running)
        build_script(remote, Script(Location(str(main)), "gpu1"))
    server.wait_until_idle()
