import random
from dataclasses import replace

from ktui.model.kernel import Build
from ktui.model.location import Location, Place
from ktui.model.script import Script
from ktui.workbench.reports import saved
from tests.profile.support import AFTER, BEFORE, DATA, after
from tests.support import needs
from tests.support.screen import running

TABS = {
    "Summary": "Limited by",
    "Memory": "◀ busiest",
    "Roofline": "of its compute roof",
    "Stalls": "short scoreboard",
    "Mix": "FFMA",
    "Source": "sums[r] += a_tile",
    "Metrics": "Unit",
    "Rules": "optimization",
}


async def test_every_tab_fits_a_small_terminal(bench):
    async with running(bench, BEFORE, size=(80, 24)) as screen:
        await screen.see("faults.cu:95")
        for title, text in TABS.items():
            await screen.press("]")
            await screen.see(text, 20)
            assert screen.pane.tabs.active == title


async def test_a_finding_leads_to_its_line_and_its_instruction(bench, recorded):
    async with running(bench, recorded("planted-before")) as screen:
        await screen.see("transpose")
        await screen.press("K")
        await screen.answer("transpose")
        await screen.see("planted.cu:29", 20)
        await screen.press("enter", "v")
        await screen.see("└─ → Pad each row", 20)
        await screen.press("j", "enter")
        await screen.see("[Source]", 20)
        assert screen.app.workspace.cursor.value.line == 29
        await screen.press("v")
        await screen.see("[PTX]", 20)
        await screen.press("v")
        await screen.see("[SASS]", 20)
        await screen.see("LDS", 20)
        assert screen.app.workspace.cursor.value.address is not None


async def test_python_lines_reach_the_gutter_of_an_edited_script_and_follow_the_cursor(bench, load):
    path = DATA / "flash_attention.ktui-profile"
    (text,) = load(path).launches[0].details.sources.values()
    async with running(bench, path) as screen:
        workspace, file = screen.app.workspace, "/elsewhere/flash_attention.py"
        await screen.until(lambda: "profile" in workspace.line_notes.value)
        hottest = workspace.line_notes.value["profile"].notes[38]
        workspace.build.set(Build(Script(Location(file)), sources={file: "# new\n" + text}))
        await screen.until(lambda: workspace.line_notes.value["profile"].file == file)
        assert workspace.line_notes.value["profile"].notes[39] == hottest and hottest[0].startswith("≈")
        screen.pane.tabs.show("Source")
        workspace.cursor.set(Place(file, 63))
        await screen.until(
            lambda: (
                "T.gemm(weights"
                in next((r for r in screen.text().split("\n") if "▸ " in r and "%" in r and "T." in r), "")
            ),
            20,
        )


async def test_a_pinned_baseline_follows_to_the_next_report_and_exports(bench, tmp_path):
    async with running(bench, BEFORE) as screen:
        await screen.see("product")
        await screen.press("m")
        screen.app.open(Location(str(AFTER)))
        await screen.see("-53.3%")
        await screen.press("[")
        await screen.see("fixed: Shared-memory bank conflicts")
        await screen.press("E")
        await screen.answer(str(tmp_path / "d.md"))
        await screen.said("Wrote")
        assert "No regression" in (tmp_path / "d.md").read_text()
        await screen.press("m")
        await screen.until(lambda: "-53.3%" not in screen.text())


async def test_capture_then_a_failure_leaves_no_older_report(capturing, ncu, recorded):
    async with running(capturing, BEFORE) as screen:
        await screen.see("product")
        ncu.plan({"report": recorded("planted-basic")})
        await screen.press("O")
        await screen.answer("bold")
        await screen.see("The strategy is conservative or radical")
        await screen.answer("radical")
        await screen.said("The next capture is radical")
        await screen.press("p")
        await screen.answer("./app 'a b'")
        await screen.said("Saved as")
        await screen.see("measured")
        assert ncu.calls[0][-1] == "a b" and after(ncu.calls[1], "--set") == "full"
        await screen.press("G", "D")
        await screen.until(lambda: len(ncu.calls) == 4 and not screen.pane.background.running("main"))
        assert "clean_copy" in after(ncu.calls[3], "--kernel-id") and screen.pane.current.name == "clean_copy"
        ncu.plan({"sleep": 600})
        await screen.press("p")
        await screen.see("gather, launch 1")
        await screen.press("x")
        await screen.see("The capture was cancelled")
        ncu.plan({"say": "==ERROR== ERR_NVGPUCTRPERM", "status": 1})
        await screen.press("p")
        await screen.see("only administrators")
        assert "clean_copy" not in screen.text()


async def test_repeats_are_grouped_and_odd_launches_stay_text(bench, load, tmp_path):
    report = load(BEFORE)
    plain = replace(report.launches[0], details=None, metrics={}, name="[/b]\x1b[2J", signature="")
    failed = replace(plain, name="broken", duration_ns=None, failed=True, figures={}, levels=(), stalls=())
    path = tmp_path / "many.ktui-profile"
    path.write_bytes(saved.encode(replace(report, launches=(*[plain] * 999, failed), partial="It is cut.")))
    async with running(bench, path) as screen:
        await screen.see("Partial: It is cut.")
        assert "[/b]␛[2J" in screen.text() and " 999 " in screen.text()
        await screen.press("v", "G")
        await screen.see("Not measured")
        assert len(screen.pane.launches.items) == 1000


async def test_random_keys_and_sizes_never_crash_it(bench):
    keys = [*"jkgG][.,vmnNuR", "enter", "enter", "]", "]", "tab"]
    choose = random.Random(6)
    other = needs.shared_data("traces/ascend_profiler/kernel_details.csv")
    async with running(bench, other, size=(100, 30)) as screen:
        for step in range(45):
            if step == 12:
                screen.app.open(Location(str(DATA / "flash_attention.ktui-profile")))
            if step % 15 == 14:
                await screen.pilot.resize_terminal(choose.randint(20, 150), choose.randint(5, 40))
            await screen.press(choose.choice(keys))
        await screen.until(lambda: screen.pane.opened is not None)
        assert screen.pane.current.name == "main_kernel"
