"""What keeps a language inside its adapter, and the wire typed."""

import re
import shutil
import subprocess
import sys

from ktui.model.wire import Message
from ktui.worker.core.records import resolve
from tests.support import needs

SOURCE = needs.ROOT / "src" / "ktui"


def test_few_files_outside_the_adapter_name_tilelang():
    outside = [path for path in SOURCE.rglob("*.py") if "languages/tilelang" not in str(path)]
    naming = [str(path.relative_to(SOURCE)) for path in outside if "tilelang" in path.read_text().lower()]
    assert len(naming) <= 15, naming
    assert not [name for name in naming if name.startswith(("worker/", "model/", "analysis/"))]


def test_every_name_that_a_host_resolves_exists():
    needs.module("torch")
    texts = [path.read_text() for path in SOURCE.rglob("*.py")]
    names = {name for text in texts for name in re.findall(r'"(ktui\.[\w.]+:\w+)"', text)}
    factories = {kind.factory for kind in Message.types.values() if hasattr(kind, "factory")}
    assert len(names) >= 5
    assert all(callable(resolve(name)) for name in names | factories)


def test_renaming_a_field_of_an_event_fails_mypy_at_both_ends(tmp_path):
    needs.module("mypy")
    events, renamed = SOURCE / "model" / "sweep_events.py", tmp_path / "sweep_events.py"
    renamed.write_text(events.read_text().replace("    device_lost: bool", "    lost_its_device: bool"))
    cache = tmp_path / "cache"
    if (needs.ROOT / ".mypy_cache").exists():
        shutil.copytree(needs.ROOT / ".mypy_cache", cache)
    ends = ["src/ktui/worker/run/tuning/runner.py", "src/ktui/workbench/tuning/processes.py"]
    shadow = ["--shadow-file", str(events.relative_to(needs.ROOT)), str(renamed)]
    argv = [sys.executable, "-m", "mypy", "--cache-dir", str(cache), *shadow, *ends]
    output = subprocess.run(argv, cwd=needs.ROOT, capture_output=True, text=True).stdout
    assert {line.partition(":")[0] for line in output.splitlines() if "device_lost" in line} == set(ends)
