"""Memory, processes and descriptors after many saves, against the same after a few."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Result, Skipped
from ktui.worker.core.processes import descendants
from tests.support.scripts import SCALE
from tests.support.terminal import KTUI, Terminal

_SETTLED, _SAVES = 20, 200
_REHEARSAL_SECONDS = 4


def footprint(terminal: Terminal) -> dict[str, float]:
    """Of ktui and everything below it."""
    processes = [
        Path("/proc", str(pid)) for pid in descendants(int(terminal.tmux("display", "-p", "#{pane_pid}")))
    ]
    kilobytes = [int((one / "status").read_text().partition("VmRSS:")[2].split()[0]) for one in processes]
    return {
        "interface MB": kilobytes[0] / 1024,
        "worker MB": sum(kilobytes[1:]) / 1024,
        "processes": len(processes),
        "descriptors": sum(len(list((one / "fd").iterdir())) for one in processes),
    }


def measure(scale: int) -> Iterator[Result | Skipped]:
    if scale > 1:
        yield Skipped("endurance", "it compares a count of saves with ten times that already")
        return
    readings = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "script.py")
        path.write_text(SCALE + "scale(64)\n")
        with Terminal([*KTUI, path, "--target", "gfx942"], (200, 50)) as terminal:
            for save in range(1, _SAVES + 1):
                terminal.see(f"scale(n={64 * save},")
                if save in (_SETTLED, _SAVES):
                    terminal.until_gone("cancels")
                    time.sleep(_REHEARSAL_SECONDS)
                    readings[save] = footprint(terminal)
                path.write_text(SCALE + f"scale({64 * save + 64})\n")
    for name, late in readings[_SAVES].items():
        early = readings[_SETTLED][name]
        yield Result(f"{name} after {_SAVES} saves", late, f"after {_SETTLED}", early, "within", 1.1, "")
