import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.bench import Bench
from ktui.workbench.hosts.staging import stage_script
from ktui.worker.jobs import imports

PROJECT = {
    "it's 核/main.py": (
        "import importlib, os, sys\n"
        "sys.path.insert(0, os.path.join(os.path.dirname(__file__), '..', 'lib'))\n"
        "import helper, shared\n"
        "from pack.deep import leaf\n"
        "print(helper.N, shared.N, leaf.N, importlib.import_module('late').N)\n"
    ),
    "it's 核/helper.py": "N = 1",
    "it's 核/late.py": "N = 4",
    "it's 核/pack/__init__.py": "",
    "it's 核/pack/base.py": "N = 3",
    "it's 核/pack/deep/leaf.py": "from ..base import N",
    "lib/shared.py": "N = 2",
}


@pytest.fixture(scope="module")
def remote(sshd):
    with Bench(sshd.config()) as bench:
        yield bench


@pytest.fixture
def main(tmp_path):
    for name, text in {**PROJECT, "it's 核/private.py": "SECRET = 1"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path / "it's 核/main.py"


def run(bench, script):
    staged = stage_script(bench, script)
    done = staged.host.run([sys.executable, staged.path], cwd=staged.cwd)
    return staged, (done.stdout + done.stderr).decode()


def test_a_script_runs_there_with_only_its_modules_and_follows_edits(remote, main, tmp_path):
    script = Script(Location(str(main)), host="gpu1")
    staged, printed = run(remote, script)
    assert printed == "1 2 3 4\n"
    assert staged.path.startswith(staged.host.scratch()) and staged.original(staged.path) == str(main)
    assert staged.original("/usr/lib/os.py") == "/usr/lib/os.py"
    assert sorted(staged.sources) == sorted(str(tmp_path / name) for name in PROJECT)
    main.with_name("helper.py").write_text("N = 7")
    again, printed = run(remote, script)
    assert (again.path, printed) == (staged.path, "7 2 3 4\n")
    main.with_name("helper.py").unlink()
    printed = staged.unstage(run(remote, script)[1])
    assert f'File "{main}"' in printed and "No module named 'helper'" in printed


@pytest.mark.parametrize("way", ["variable", "link", "absolute"])
def test_a_large_module_in_a_fixed_folder_travels_too(remote, tmp_path, monkeypatch, way):
    for folder in ("path", "work"):
        (tmp_path / folder).mkdir()
    (tmp_path / "path/big.py").write_text(f"N = len({'x' * 200_000!r})")
    main, text = tmp_path / "work/main.py", "import big; print(big.N, big.__file__, end='')"
    if way == "variable":
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "path"))
    elif way == "link":
        main.symlink_to(tmp_path / "path/main.py")
    main.write_text(f"import sys; sys.path.append('{tmp_path}/path'); " * (way == "absolute") + text)
    staged, printed = run(remote, Script(Location(str(main)), host="gpu1"))
    assert printed.startswith(f"200000 {staged.root}")
    assert staged.unstage(printed) == f"200000 {tmp_path}/path/big.py"


def test_a_script_runs_in_place_on_its_own_host_and_is_copied_to_another(remote, main):
    staged = stage_script(remote, Script(Location(str(main), "gpu1")))
    assert (staged.host.name, staged.path, staged.cwd, staged.sources) == (
        "gpu1",
        str(main),
        str(main.parent),
        (),
    )
    staged, printed = run(remote, Script(Location(str(main), "gpu1"), host="local"))
    assert (staged.host.name, printed) == ("local", "1 2 3 4\n") and staged.path != str(main)


def test_a_missing_script_and_too_many_modules_are_named(remote, main, monkeypatch):
    with pytest.raises(InputError, match=r"Cannot read /no/such\.py"):
        stage_script(remote, Script(Location("/no/such.py"), host="gpu1"))
    monkeypatch.setattr(imports, "FILE_LIMIT", 3)
    with pytest.raises(InputError, match="limit of 3 files"):
        stage_script(remote, Script(Location(str(main)), host="gpu1"))


@given(
    st.binary(max_size=30) | st.sampled_from([b"(" * 5000, b"from . import *", b"sys.path; '\\0'", b"def"])
)
def test_imports_are_found_whatever_else_the_source_holds(main, rest):
    main.write_bytes(b"from helper import (\n  N,\n)\n" + rest)
    assert "helper.py" in map(os.path.basename, imports.collect(str(main)).sources)
