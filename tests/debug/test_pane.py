import random

from ktui.model.debug import Watch
from ktui.model.location import Location
from ktui.workbench.debug import store
from tests.support.screen import running


async def start(screen, program, stop="main at waves.c"):
    await screen.press("9")
    await screen.see("Nothing is being debugged")
    await screen.press("r")
    await screen.answer(f"'{program}' '[/b]'")
    await screen.see(stop)


async def test_a_whole_visit_by_keyboard(gdb_bench, empty, program):
    store.remember(debugger="gdb")
    async with running(gdb_bench, folder=empty, size=(80, 24)) as screen:
        await start(screen, program)
        await screen.press("M")
        await screen.answer("grow")
        await screen.press("w")
        await screen.answer("lanes")
        await screen.press("r")
        await screen.see("breakpoint 2 · thread 1 my waves · grow at waves.c:18")
        await screen.see("●→18")
        await screen.press("n")
        await screen.see("1065353216*")
        await screen.press("v", "v")
        await screen.see("lanes fp32")
        await screen.see(" 1* ")
        await screen.press("k", "m")
        await screen.until(lambda: not screen.pane.state.breakpoints)
        await screen.press("j", "m")
        await screen.see("●→19")
        await screen.press("]", "]", "]", "j", "enter")
        await screen.see("frame 1 · main at waves.c:27")
        await screen.see("→27")
        await screen.press("W")
        await screen.see("Pick a thread")
        await screen.press("enter", "C")
        await screen.answer("print tile")
        await screen.see("$1 = 7")
        await screen.see("hello [/b]")
        await screen.press("Q", "y")
        await screen.see("Watches kept: lanes")
    assert store.recall().watches == (Watch("lanes", "fp32"),)

    async with running(gdb_bench, folder=empty, size=(200, 50)) as screen:
        await start(screen, program, "grow at waves.c:19")
        await screen.see("lanes fp32")


async def test_watches_use_the_assembly_files_symbols_before_the_programs(
    gdb_bench, empty, program, tmp_path
):
    source = tmp_path / "kernel.s"
    source.write_text(
        '.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\n.set s_base, 4\ntile = 2 + 2 << 2\n.set s4, 1\n'
    )
    expressions = ("s4", "s[s_base:s_base+1]", "tile", "point.x + 1", "1.5")
    store.remember(debugger="rocgdb", watches=tuple(map(Watch, expressions)))
    async with running(gdb_bench, folder=empty, size=(100, 50)) as screen:
        screen.app.workspace.assembly.set(Location(str(source)))
        await start(screen, program)
        await screen.see("$s4 does not exist")
        await screen.press("C")
        await screen.answer("print $s4 = 16, $s5 = 17")
        for row in ("s4 hex = 00000010", "s5 = 00000011", "tile int32 = 10", "1 int32 = 2", "1.5 fp32 = 1.5"):
            await screen.see(row, 10)
        source.write_text(source.read_text().replace("tile", "other"))
        await screen.press("R")
        await screen.see("tile int32 = 7")


async def test_bad_answers_keep_what_was_typed(gdb_bench, empty):
    async with running(gdb_bench, folder=empty) as screen:
        await screen.press("9")
        await screen.see("Nothing is being debugged")
        await screen.press("n")
        await screen.said("Nothing is being debugged")
        await screen.press("A")
        await screen.answer("firefox")
        await screen.see("A process id is a number")
        assert "firefox" in screen.text()
        await screen.press("escape", "r")
        await screen.answer("/no/such/program")
        await screen.see("No such file")


async def test_any_key_at_any_moment(gdb_bench, empty, program):
    store.remember(debugger="gdb", watches=(Watch("lanes"), Watch("point"), Watch("nothing")))
    keys = [*"rnm.IUPvDRjk[]G", "tab", "delete"]
    async with running(gdb_bench, folder=empty, size=(80, 24)) as screen:
        await start(screen, program)
        chance = random.Random(1)
        for _ in range(40):
            await screen.press(chance.choice(keys))
            if len(screen.app.screen_stack) > 1:
                await screen.press("escape")
        await screen.pilot.resize_terminal(20, 6)
        await screen.pilot.resize_terminal(160, 40)
        await screen.see("Watches")
