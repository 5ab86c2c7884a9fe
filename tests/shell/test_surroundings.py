"""Homes and outputs that cannot be written."""

import os
import shlex
import subprocess

import pytest

from tests.support.needs import SAMPLES
from tests.support.terminal import KTUI, Terminal

FOLDERS = [f"XDG_{name}_HOME" for name in ("CONFIG", "CACHE", "STATE", "DATA")]


@pytest.fixture
def homeless(monkeypatch, tmp_path):
    for name in FOLDERS:
        monkeypatch.setenv(name, f"{os.devnull}/home")
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def test_the_workbench_opens_without_a_home(homeless):
    with Terminal([*KTUI, SAMPLES / "gemm_relu_pipelined.trace.json.gz"]) as terminal:
        terminal.see("Hotspots")
        terminal.press("q")
        terminal.see("[exit 0]")


def test_results_are_never_kept_in_a_temporary_folder(homeless, ktui):
    outcome = ktui("captures")
    assert outcome.status == 2 and "XDG_DATA_HOME" in outcome.stderr


@pytest.mark.parametrize(
    ("redirection", "status", "said"),
    [(">/dev/full", 2, "ktui: Cannot go on: No space left on device.\n"), (">&-", 0, "")],
)
def test_output_that_cannot_be_written(redirection, status, said):
    done = subprocess.run(
        f"{shlex.join(KTUI)} keys {redirection}", shell=True, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (status, said)


def test_a_reader_that_went_away_is_no_failure_of_the_subject():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*KTUI, "keys"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")
