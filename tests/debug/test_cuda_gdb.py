import struct
import subprocess
from pathlib import Path

import pytest

from ktui.model.debug import DebugRequest, Watch
from ktui.model.errors import SubjectError
from ktui.workbench.debug import store
from ktui.workbench.debug.session import DebugSession
from tests.support import needs
from tests.support.screen import running

pytestmark = pytest.mark.gpu

SOURCE = Path(__file__).with_name("lanes.cu")


def line_of(comment):
    return (
        f"lanes.cu:{next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if comment in line)}"
    )


def floats(value):
    return [struct.unpack("<f", struct.pack("<I", bits))[0] for bits in value.bits]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "lanes"
    subprocess.run([needs.tool("nvcc"), "-g", "-G", "-arch=native", SOURCE, "-o", path], check=True)
    return str(path)


def read(session, *expressions):
    state = session.state([Watch(expression) for expression in expressions])
    assert not any(result.error for result in state.watches.values()), state.watches
    return state, *(state.watches[expression].readings for expression in expressions)


def test_every_lane_of_a_chosen_warp(bench, app):
    request = DebugRequest((app,), debugger="cuda-gdb", breakpoints=(line_of("all lanes"),))
    with DebugSession(bench, request) as session:
        session.resume()
        session.wait()
        warps = [wave for wave in session.waves() if wave.label.startswith("block")]
        assert len(warps) == 4
        session.select_wave(warps[0].id)
        state, (index,), (value,), (n,), registers = read(session, "index", "value", "n", "R[0:3]")
        assert (state.stack[0].function, state.wave.label) == ("scale", warps[0].label)
        assert state.wave.active == set(range(32))
        assert index.value.bits == tuple(range(32))
        assert floats(value.value) == [lane / 2 for lane in range(32)]
        assert n.value.bits == (100,)
        assert [reading.name for reading in registers] == ["R0", "R1", "R2", "R3"]
        assert state.stack[0].address in dict(state.instructions)
        _, (narrow,) = read(session, "narrow")
        assert (narrow.value.natural, narrow.value.bits[2]) == ("fp16", 0x3C00)

        session.resume("over")
        session.wait()
        _, (index,), (value,) = read(session, "index", "value")
        assert (index.changed, value.changed) == (set(), set(range(32)))

        session.select_wave(warps[3].id)
        assert read(session, "threadIdx.x")[1][0].value.bits == tuple(range(32, 64))
        with pytest.raises(SubjectError):
            session.select_wave("block 9 thread 0")


async def test_the_pane_stops_at_the_first_kernel_and_shows_divergence(bench, empty, app):
    store.remember(program=app, watches=(Watch("index"),))
    async with running(bench, folder=empty, size=(120, 40)) as screen:
        await screen.press("9")
        await screen.see("Nothing is being debugged")
        await screen.press("r")
        await screen.answer(app)
        await screen.see("scale at lanes.cu", 30)
        await screen.press("M")
        await screen.answer(line_of("odd lanes"))
        await screen.press("r")
        await screen.see("16 of 32 lanes active", 30)
        assert "(30)" in screen.text()
        await screen.press("C")
        await screen.answer("delete")
        await screen.press("r")
        await screen.see("finished 0", 30)
        await screen.see("exited with status 0", 30)
