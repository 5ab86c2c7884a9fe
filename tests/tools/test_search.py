import os
import subprocess
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ktui.hosts.tools import find_tool, require_tool
from ktui.model.errors import UnavailableError
from ktui.model.tools import ToolSpec
from ktui.vendors.amd import tools as amd
from ktui.vendors.ascend import tools as ascend
from ktui.vendors.nvidia import tools as nvidia
from ktui.worker.jobs import tools
from tests.support import needs
from tests.tools.standins import bench_with, program


@pytest.fixture
def root(tmp_path):
    return tmp_path / "a b$(x)[1]'工具"


@pytest.fixture
def spec(root, monkeypatch):
    monkeypatch.setenv("PATH", f"{root / 'path'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TOY_HOME", str(root / "home"))
    folders = ("$TOY_HOME/bin", "$TOY_UNSET/bin", f"{root.parent}/opt/toy-*/bin")
    return ToolSpec("toyc", "toy", "Install toy.", folders=folders, wheel_folders=("toy/bin",))


def toy(path, version):
    return program(path, f"echo toy version {version}")


def test_search_order(root, spec):
    places = [
        toy(root / "path/toyc", "1.0"),
        toy(root / "home/bin/toyc", "2.0"),
        toy(root.parent / "opt/toy-10.1/bin/toyc", "10.1"),
        toy(root.parent / "opt/toy-9.2/bin/toyc", "9.2"),
        toy(root / "venv/lib/python3.12/site-packages/toy/bin/toyc", "5.0"),
    ]
    with bench_with({}, python=str(root / "venv/bin/python")) as bench:
        seen = []
        for path in places:
            tool = find_tool(bench.host(), spec)
            seen.append((tool.path, tool.version, tool.origin))
            os.remove(path)
        origins = ["PATH", "$TOY_HOME", "a usual place", "a usual place", "a pip wheel"]
        assert seen == list(zip(places, ["1.0", "2.0", "10.1", "9.2", "5.0"], origins, strict=True))
        assert not find_tool(bench.host(), spec).found
        with pytest.raises(UnavailableError, match="Install toy") as missing:
            require_tool(bench.host(), spec)
    assert {"PATH", "$TOY_UNSET (not set)", "site-packages/toy/bin"} <= set(missing.value.looked_in)


def test_a_launcher_with_nothing_behind_it_is_passed_over(root, spec):
    program(root / "path/toyc", "echo toy directory is not found >&2; exit 1")
    with bench_with({}) as bench:
        with pytest.raises(UnavailableError, match="status 1: toy directory is not found"):
            require_tool(bench.host(), spec)
        working = toy(root / "home/bin/toyc", "2.0")
        assert require_tool(bench.host(), spec) == working


def test_the_newest_llvm_wins_and_is_remembered(root, spec):
    toy(root / "path/llvm-mc", "14.0.6")
    newest = toy(root / "path/llvm-mc-99", "99.1.0")
    with bench_with({}) as bench:
        assert require_tool(bench.host(), amd.LLVM_MC) == newest
        ran = len(bench.log.entries())
        assert require_tool(bench.host(), amd.LLVM_MC) == newest
        assert len(bench.log.entries()) == ran > 0


def test_the_config_wins_and_a_stale_path_lists_the_alternatives(root, spec):
    on_path, chosen = toy(root / "path/toyc", "1.0"), toy(root / "mine/toyc", "3.0")
    with bench_with({"toyc": chosen}) as bench:
        assert require_tool(bench.host(), spec) == chosen
        assert find_tool(bench.host(), spec).version == "3.0"
        os.remove(chosen)
        assert find_tool(bench.host(), spec).stale
        with pytest.raises(UnavailableError, match="does not exist") as stale:
            require_tool(bench.host(), spec)
    assert chosen in stale.value.cause and on_path in stale.value.next_step


def test_hung_noisy_and_forking_tools(root, spec):
    with bench_with({}) as bench:
        for body in ("sleep 600", "yes"):
            program(root / "path/toyc", body)
            assert "did not answer within 0.3 s" in find_tool(bench.host(), spec, seconds=0.3).problem
        program(root / "path/toyc", "sleep 600 & echo version 4.2")
        assert find_tool(bench.host(), spec, seconds=600).version == "4.2"


def test_a_noisy_tool_is_not_taken_for_a_crashed_one_on_a_busy_host(monkeypatch):
    wait = subprocess.Popen.wait
    monkeypatch.setattr(subprocess.Popen, "wait", lambda *args: time.sleep(0.1) or wait(*args))
    context = SimpleNamespace(log_command=lambda argv: lambda status: None)
    assert tools._run(context, ["yes"], 0.05)[0] == "did not answer within 0.05 s"


def test_a_project_folder_cannot_name_a_program(root, spec, monkeypatch):
    toy(root / "project/toyc", "6.6")
    monkeypatch.chdir(root / "project")
    monkeypatch.setenv("PATH", f".::{os.environ['PATH']}")
    with bench_with({}) as bench:
        assert find_tool(bench.host(), spec).status == "missing"


def test_att_support_is_read_from_rocprofv3s_help(root):
    path = program(root / "rocprofv3", "echo version: 0.5.0 --pmc")
    with bench_with({"rocprofv3": path}) as bench:
        tool = find_tool(bench.host(), amd.ROCPROFV3_ATT)
        assert "does not offer --att" in tool.problem and not tool.stale
        program(root / "rocprofv3", "echo version: 1.0.0 --att")
        assert require_tool(bench.host(), amd.ROCPROFV3_ATT) == path


def test_files_that_are_not_run_state_their_versions(bench, tmp_path):
    (tmp_path / "x86_64-linux").mkdir()
    (tmp_path / "x86_64-linux/ascend_toolkit_install.info").write_text("innerversion=V1\nversion=8.0.RC2\n")
    (tmp_path / "librocprof-trace-decoder.so.0.1.6").write_bytes(b"\x7fELF\0")
    for spec, version in ((ascend.CANN, "8.0.RC2"), (amd.TRACE_DECODER, "0.1.6")):
        assert find_tool(bench.host(), replace(spec, folders=(str(tmp_path),))).version == version


@pytest.mark.parametrize(
    "spec", [amd.LLVM_MC, amd.LLVM_OBJDUMP, amd.LLD, amd.CLANG], ids=lambda spec: spec.name
)
def test_real_llvm(bench, spec):
    needs.tool(f"{spec.name}-22")
    assert int(find_tool(bench.host(), spec).version.split(".")[0]) >= 22


def test_real_nvdisasm(bench):
    needs.module("nvidia")
    assert int(find_tool(bench.host(), nvidia.NVDISASM).version.split(".")[0]) >= 12
