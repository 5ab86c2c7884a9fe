from pathlib import Path

import pytest

from ktui.model.errors import UnavailableError
from ktui.vendors import all_vendors, find_vendor
from ktui.vendors.features.debugger import Debugger
from ktui.workbench.bench import Bench
from tests.support.screen import running
from tests.support.scripts import write_script


@pytest.fixture
def toy_bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "toy")
    all_vendors.cache_clear()
    with Bench() as bench:
        yield bench
    all_vendors.cache_clear()


async def test_a_vendor_from_outside_shows_in_the_panes(toy_bench, tmp_path):
    (tmp_path / "run.dat").write_text("TOY PROFILE\nspin_top 12000\nroll_ball 500\n")
    script = write_script(tmp_path, "scale(256)", target="toy1")
    async with running(
        toy_bench, script.location, tmp_path / "run.dat", script=script, size=(200, 50)
    ) as screen:
        for text in ("spin_top", "roll_ball", "scale · toy1", "shared 0/7 KiB"):
            await screen.see(text)
        await screen.press("1")
        await screen.until(lambda: screen.pane.scope == "tools" and screen.pane.is_mounted)
        screen.pane.query_one("Tabs").show("Devices")
        await screen.see("Accelerator 1  toy1   42%", seconds=40)
    with pytest.raises(UnavailableError, match="shaking"):
        find_vendor("toy").feature(Debugger)
