import linecache
import sys
from dataclasses import replace

import pytest

from ktui.model.device import Device
from ktui.model.errors import CancelledError
from ktui.model.task import Task
from ktui.storage.folders import config_folder
from ktui.vendors import find_vendor
from ktui.vendors.features.inventory import Inventory
from ktui.vendors.nvidia import inventory as nvidia
from ktui.vendors.nvidia.onhost.properties import DriverFacts
from ktui.workbench.tools import take_inventory
from tests.support import needs
from tests.support.sshd import remote, sshd  # noqa: F401 (fixtures)
from tests.tools.standins import bench_with, nvidia_smi, program

NAMED = (
    "nvcc ptxas ncu nsys nvdisasm cuobjdump compute-sanitizer cuda-gdb hipcc clang llvm-mc llvm-objdump "
    "ld.lld rocprofv3 rocprofv3-att rocprof-trace-decoder rocgdb rocminfo amd-smi rocm-smi CANN bisheng "
    "msprof msaicerr npu-smi tilelang torch torch_npu triton"
)


@pytest.fixture(scope="module")
def inventory(bench):
    needs.module("tilelang")
    return take_inventory(bench)


def configure(**tools):
    lines = "".join(f'"{name.replace("_", "-")}" = "{path}"\n' for name, path in tools.items())
    config_folder().mkdir(parents=True, exist_ok=True)
    (config_folder() / "config.toml").write_text(f"[tools]\n{lines}")


def test_every_tool_has_a_path_or_a_way_to_get_it(inventory):
    for tool in map(inventory.tool, NAMED.split()):
        assert tool.path if tool.found else tool.install and tool.looked_in
    assert inventory.tool("tilelang").version.startswith("0.1.")


def test_entry_points_are_where_it_says(inventory):
    own = [point for point in inventory.entry_points if point.project == "TileLang"]
    assert len(own) >= 50 and all(point.found for point in own)
    for point in own:
        assert point.name.rpartition(".")[2] in linecache.getline(point.file, point.line), point
    assert not next(point for point in inventory.entry_points if point.name == "T.dump_tensor").found


def test_the_ascend_fork_is_read_without_being_imported(tmp_path, monkeypatch):
    files = {
        "__init__.py": "1 / 0\ntry:\n    from .transform import PassConfigKey\nfinally: 0",
        "transform.py": "class PassConfigKey:\n\n    TL_ASCEND_EXCEPTION_DUMP = 'x'\n",
        "language/__init__.py": "from .ascend import *\nfrom .loop import *\nfrom .broken import *\n",
        "language/loop.py": "from tilelang.language import *\nfrom . import *\nfrom .loop import *",
        "language/broken.py": "def print(:",
        "language/ascend.py": "# def printf\n'''\ndef printf(): ...\n'''\ndef dump_tensor(): ...\n",
        "tools/ascend_exception_dump_bin.py": "\ndef parse_exception_dump(): ...\n",
        "VERSION": "0.1.4\n",
    }
    for name, text in files.items():
        (tmp_path / "tilelang" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tilelang" / name).write_text(text)
    python = program(tmp_path / "python", f'PYTHONPATH={tmp_path}:$PYTHONPATH exec {sys.executable} "$@"')
    with bench_with({}, python=python) as bench:
        found = take_inventory(bench)
    assert {point.name.rpartition(".")[2]: point.line for point in found.entry_points if point.found} == {
        "dump_tensor": 5,
        "TL_ASCEND_EXCEPTION_DUMP": 3,
        "parse_exception_dump": 2,
    }
    assert "TileLang is 0.1.4" in found.abilities[0].cautions[0]


def test_a_hung_tool_delays_no_other_row_and_can_be_cancelled(tmp_path):
    task, updates = Task(), []

    def note(found):
        updates.append([tool.name for tool in found.tools if tool.status == "searching"])
        if (
            updates[-1] == ["ncu"]
            and found.entry_points
            and {a.vendor for a in found.abilities} >= {"amd", "cpu"}
        ):
            task.cancel()

    with bench_with({"ncu": program(tmp_path / "ncu", "sleep 600")}) as bench, pytest.raises(CancelledError):
        take_inventory(bench, task=task, on_update=note, answer_seconds=600)
    assert {len(waiting) for waiting in updates} == set(range(1, len(updates[0]) + 1))


def test_over_ssh(remote):  # noqa: F811
    found = take_inventory(remote, "gpu1")
    assert (found.host, found.complete) == ("gpu1", True)
    assert found.tool("python").found and found.tool("g++").version
    assert len(found.abilities) == 24


def abilities(inventory, bench, vendor, arch, built_with, **versions):
    """On a host with that device and every tool."""
    tools = tuple(
        replace(tool, status="found", version=versions.get(tool.name), built_with=built_with)
        for tool in inventory.tools
    )
    found = replace(inventory, tools=tools, devices=(Device(vendor, 0, "x", arch),))
    return {each.name: each for each in find_vendor(vendor).feature(Inventory).abilities(bench.host(), found)}


def test_nvidia_permissions_and_versions(inventory, bench, monkeypatch):
    driver = {"cuda": "13.0", "admin_only": "0", "capabilities": "0"}
    monkeypatch.setattr(nvidia, "_driver_facts", lambda _: DriverFacts(**driver))

    def judge(arch="sm_90a", nvcc="13.0.88"):
        return abilities(inventory, bench, "nvidia", arch, {"cuda": "12.8"}, nvcc=nvcc, ncu="2025.3.1")

    assert not any(each.blockers or each.cautions for each in judge().values())
    assert "too old for sm_100a" in judge("sm_100a", "12.4")["build"].cautions[0]
    driver["admin_only"] = "1"
    assert "RmProfilingAdminOnly" in judge()["profile"].blockers[0]
    driver["capabilities"] = "0000000000200000"
    assert judge()["profile"].available
    driver["cuda"] = "12.4"
    assert "nvcc is for CUDA 13.0.88, but the driver supports only 12.4" in judge()["run"].blockers[0]
    assert "older ncu" in judge()["profile"].cautions[0] and judge()["build"].available


def test_amd_and_ascend_versions(inventory, bench):
    amd = abilities(inventory, bench, "amd", "gfx950", {"hip": "7.0.1"}, hipcc="6.2.41134")
    assert amd["trace"].available and len(amd["run"].cautions) == 2
    assert "without ROCm" in abilities(inventory, bench, "amd", "gfx950", {"cuda": "13"})["run"].blockers[0]
    ascend = abilities(
        inventory, bench, "ascend", "ascend", {}, torch="2.6.0", torch_npu="2.5.1", CANN="8.2.RC1"
    )
    assert "does not match torch" in ascend["run"].blockers[0] and "CANN 9.3" in ascend["debug"].cautions[0]


def test_command_json(ktui, tmp_path):
    configure(nvidia_smi=nvidia_smi(tmp_path))
    outcome = ktui("tools", "--json")
    record = outcome.json
    assert outcome.status == 0
    assert all({"name", "vendor", "found", "path", "version"} <= set(tool) for tool in record["tools"])
    assert all({"name", "found", "file", "line"} <= set(point) for point in record["entry_points"])
    assert [(each["vendor"], each["name"], each["arch"]) for each in record["devices"]] == [
        ("nvidia", "NVIDIA H100 80GB HBM3", "sm_90a")
    ]


def test_command_text_with_a_stale_path(ktui, tmp_path):
    llvm = needs.tool("llvm-mc-22")
    smi = nvidia_smi(tmp_path, processes="GPU-aaaa, 1, 5, \x1b]0;evil\x07[/b]")
    configure(nvidia_smi=smi, llvm_mc=tmp_path / "gone")
    outcome = ktui("tools")
    assert outcome.status == 3
    assert f"{tmp_path}/gone does not exist" in outcome.stderr and llvm in outcome.stderr
    for text in ("load 37%", "PCI 0000:00:06.0", "evil␇[/b]", "T.dump_tensor", "✗ debug", "looked for"):
        assert text in outcome.stdout


def test_an_interpreter_that_is_not_there(ktui, tmp_path):
    outcome = ktui("tools", "--json", "--python", tmp_path / "python")
    python, tilelang = outcome.json["tools"][:2]
    assert outcome.status == 3 and str(tmp_path) in python["problem"] and not tilelang["found"]
