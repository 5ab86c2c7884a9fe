"""What a test may need from the machine. Outside CI a missing part skips the test; in CI it fails it."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "samples"
SHARED_DATA = Path(os.environ.get("KTUI_TEST_DATA", ROOT.parent / "shared" / "data"))


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def tool(*names):
    """The path of the first of `names` that is installed."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/lib/llvm-22/bin"])
    found = [found for name in names if (found := shutil.which(name, path=path))]
    return found[0] if found else missing(f"{names[0]} is not installed")


def module(name):
    if importlib.util.find_spec(name) is None:
        missing(f"the Python package {name} is not installed")


def shared_data(relative):
    if not SHARED_DATA.exists():
        pytest.skip("there are no recordings: see CONTRIBUTING.md")
    path = SHARED_DATA / relative
    return path if path.exists() else missing(f"the shared test data has no {relative}")


def has_gpu():
    smi = shutil.which("nvidia-smi")
    return bool(smi) and b"GPU 0" in subprocess.run([smi, "-L"], capture_output=True, check=False).stdout
