"""Programs that replay recorded output, for hardware that the test machine lacks."""

import os
import shlex

from ktui.config import Config
from ktui.workbench.bench import Bench
from tests.support import needs

H100_ROW = (
    "0, GPU-aaaa, 00000000:00:06.0, 9.0, 580.178.04, 37, 1024, 81559, 61, 101.43, 700.00, 1980, 1980, 2619, "
    "0x0000000000000000, Disabled, NVIDIA H100 80GB HBM3"
)


def recorded(relative):
    return needs.shared_data("tool-output") / relative


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def replaying(path, answers):
    """`answers` maps a pattern of arguments to the file to print. Any other call fails."""
    cases = "".join(f"{pattern}) cat {shlex.quote(str(file))};;\n" for pattern, file in answers.items())
    return program(path, f'case "$*" in\n{cases}*) exit 2;;\nesac')


def nvidia_smi(folder, devices=H100_ROW, processes=None):
    """It answers from `devices.csv` and `processes.csv` in `folder`, which a test may rewrite."""
    (folder / "devices.csv").write_text(devices)
    (folder / "processes.csv").write_text(processes or f"GPU-aaaa, {os.getpid()}, 512, python train.py")
    (folder / "help.txt").write_text("NVIDIA System Management Interface -- v580.178.04")
    answers = {"-h": "help.txt", "--query-gpu*": "devices.csv", "--query-compute-apps*": "processes.csv"}
    return replaying(folder / "nvidia-smi", {pattern: folder / name for pattern, name in answers.items()})


def bench_with(tools, **settings):
    return Bench(Config(tools=tools, **settings))
