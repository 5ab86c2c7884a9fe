"""Finding the processes that a test caused, by a variable that they all inherit."""

import contextlib
import os
import time
from pathlib import Path

MARK = "TEST_PROCESS_MARK"


def new_mark():
    return os.urandom(8).hex()


def marked(mark):
    """The command line of each living process whose `MARK` is `mark`, by pid."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"{MARK}={mark}".encode() in (folder / "environ").read_bytes().split(b"\0"):
                words = (folder / "cmdline").read_bytes().decode(errors="replace").split("\0")
                found[int(folder.name)] = " ".join(word for word in words if len(word) < 200)
    return found


def eventually(condition, explain=lambda: "", seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Timed out. {explain()}"
        time.sleep(0.02)
    return value


def wait_until_none(mark, containing=""):
    def left():
        return [command for command in marked(mark).values() if containing in command]

    eventually(lambda: not left(), lambda: f"Still running: {left()}")
