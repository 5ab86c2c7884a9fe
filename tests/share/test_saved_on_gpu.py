"""A file of format version 1, saved on an H200. Every later ktui must open it whole."""

import os
from pathlib import Path

from ktui.config import Config
from ktui.workbench.bench import Bench
from tests.support.screen import running

SAVED = Path(__file__).parent / "data" / "h200-v1.ktui"


def test_its_listing(ktui):
    listed = ktui("share", SAVED, "--json").json
    assert [part["kind"] for part in listed["parts"]] == ["build", "report", "trace"]
    assert listed["versions"]["device"] == "NVIDIA H200"


async def test_it_opens_with_no_python_that_has_tilelang(tmp_path):
    with Bench(Config(python=str(tmp_path / "no-python"))) as bench:
        async with running(bench, SAVED) as app:
            for text in ("✓ matches", "427 TFLOP/s", "33 of 78 changed", "wgmma"):
                await app.see(text)
            await app.press("7")
            await app.see("✓ baseline")
            for key, text in (("4", "240 registers"), ("5", "warp 0 producer"), ("6", "36.5 µs")):
                await app.press(key)
                await app.see(text)
    assert not os.path.exists(os.environ["XDG_DATA_HOME"])
