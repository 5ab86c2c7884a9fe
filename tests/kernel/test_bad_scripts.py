import subprocess
import sys
from pathlib import Path

import pytest

from ktui.workbench.kernel.building import build_script
from tests.support.needs import SAMPLES
from tests.support.scripts import FIRST_FREE_LINE, SCALE, write_script


def lower(bench, script, **limits):
    return build_script(bench, script, binaries=False, **limits)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def broken(:", "SyntaxError"),
        ("raise ValueError('[/bad] value')", "ValueError: [/bad] value"),
        ("import sys; sys.exit(3)", "exited with status 3"),
        ("import sys; sys.exit()", "before it built a kernel"),
        ("import argparse as a; p = a.ArgumentParser(); p.add_argument('n'); p.parse_args()", "required: n"),
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
        ("while True: pass", "time limit of 1 s"),
    ],
)
def test_failure_has_its_message_and_line(bench, tmp_path, body, message):
    build = lower(bench, write_script(tmp_path, body), time_limit=1 if "limit" in message else 60)
    assert message in build.error.message
    assert (build.error.file, build.error.line) == (str(tmp_path / "script.py"), FIRST_FREE_LINE)


def test_a_hang_in_native_code_is_killed(bench, tmp_path):
    body = "import signal, time; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM]); time.sleep(999)"
    build = lower(bench, write_script(tmp_path, body), time_limit=0.5)
    assert ("native code" in build.error.message, build.error.line) == (True, FIRST_FREE_LINE)


def test_a_mistake_inside_a_kernel_is_that_kernels(bench, tmp_path):
    build = lower(bench, write_script(tmp_path, "scale(256)", SCALE.replace("* factor", "* facter")))
    (kernel,) = build.kernels
    assert ("facter" in kernel.error.message, build.error) == (True, None)
    assert "* factor" in SCALE.splitlines()[kernel.error.line - 1]


def test_a_flood_of_output_is_bounded(bench, tmp_path):
    build = lower(
        bench, write_script(tmp_path, "scale(256)\nfor _ in range(300): print('x' * 100_000)\nprint('end')")
    )
    assert build.kernels[0].source and len(build.output) < 2**20
    assert "left out" in build.output and build.output.endswith("end\n")


@pytest.mark.parametrize(
    ("limits", "stated"),
    [({"launch_limit": 5}, "limit of 5 launches"), ({"time_limit": 1, "launch_limit": None}, "1 s")],
)
def test_a_long_script_stops_and_keeps_its_kernels(bench, tmp_path, limits, stated):
    build = lower(bench, write_script(tmp_path, "while True: scale(256)(x)"), **limits)
    assert not build.failed and build.kernels[0].source
    assert stated in build.notes[0] and f"line {FIRST_FREE_LINE}" in build.notes[0]


def test_tripping_over_a_stubbed_value_is_no_failure_but_a_real_mistake_is(bench, tmp_path):
    tripped = lower(bench, write_script(tmp_path, "print(1 / scale(256)(x).abs().max().item())"))
    assert not tripped.failed and "stubbed value" in tripped.notes[0]
    mistaken = lower(bench, write_script(tmp_path, "scale(256)(x)\nraise RuntimeError('mine')"))
    assert (mistaken.error.line, len(mistaken.kernels)) == (FIRST_FREE_LINE + 1, 1)


def test_the_clock_stands_still_while_another_thread_builds(bench, tmp_path):
    body = """
        import threading, time, sys
        lowering = sys.modules["tilelang.engine.lower"]
        lowering.PreLowerSemanticCheck = lambda module: time.sleep(3)
        building = threading.Thread(target=scale, args=(256,))
        building.start()
        building.join()
    """
    build = lower(bench, write_script(tmp_path, body), time_limit=2)
    assert (build.error, build.notes) == (None, ())
    assert build.kernels[0].source


@pytest.mark.parametrize(
    ("name", "message"), [(".", "is a folder"), ("saxpy.co", "It is a binary: `ktui binary` reads that.")]
)
def test_what_is_no_script_is_refused_as_input(ktui, name, message):
    outcome = ktui("compile", SAMPLES / name)
    assert outcome.status == 2 and message in outcome.stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "gb2312"])
def test_a_script_that_python_refuses_is_refused(bench, tmp_path, encoding):
    script = write_script(tmp_path, "scale(256)  # 核")
    path = Path(script.location.path)
    path.write_bytes(path.read_text().encode(encoding))
    assert subprocess.run([sys.executable, path], capture_output=True).returncode == 1
    build = lower(bench, script)
    assert not build.kernels and "Save it as UTF-8" in build.error.message


@pytest.mark.parametrize(("encoding", "first_line"), [("utf-8-sig", ""), ("gb2312", "# coding: gb2312\n")])
def test_a_script_as_an_editor_saved_it(bench, tmp_path, encoding, first_line):
    script = write_script(tmp_path, "\fscale(256)  # 核\nprint('矩阵')\n", name="K.PY")
    path = Path(script.location.path)
    path.write_bytes((first_line + path.read_text()).replace("\n", "\r\n").encode(encoding))
    build = lower(bench, script)
    assert (build.error, build.output.strip()) == (None, "矩阵")
    assert build.kernels[0].source
