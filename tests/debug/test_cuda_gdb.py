import struct
import subprocess
import threading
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


def build(source, folder):
    path = folder / source.stem
    subprocess.run([needs.tool("nvcc"), "-g", "-G", "-arch=native", source, "-o", path], check=True)
    return str(path)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return build(SOURCE, tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="module")
def spinner(tmp_path_factory):
    return build(SOURCE.with_name("spin.cu"), tmp_path_factory.mktemp("cuda"))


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


def pause(session):
    session.pause()
    session.wait(seconds=60)
    assert session.status == "stopped"


def check_the_spinning_warps(session):
    warps = [wave for wave in session.waves() if wave.label.startswith("block")]
    assert len(warps) == 2, session.state()
    session.select_wave(warps[1].id)
    functions = [frame.function for frame in session.state().stack]
    assert functions[-1] == "spin"
    session.select_frame(len(functions) - 1)
    print(session.execute("frame"), session.execute("info locals"))
    state, (mark,), (flags,) = read(session, "mark", "flags")
    assert (mark.value.bits, len(flags.value.bits)) == (tuple(range(1032, 1064)), 1)
    assert session.state().frame == state.frame == state.stack[-1]


def test_pausing_a_running_kernel(bench, spinner):
    spinning = threading.Event()

    def hear(text):
        print(text, end="")
        if "spinning" in text:
            spinning.set()

    request = DebugRequest((spinner,), debugger="cuda-gdb", breakpoints=("never_reached",))
    with DebugSession(bench, request, on_text=hear) as session:
        session.resume()
        assert spinning.wait(60)
        for _ in range(2):
            pause(session)
            assert session.state().reason == "paused"
            check_the_spinning_warps(session)
            session.resume()
            session.wait(seconds=1)
            assert session.status == "running"


@pytest.mark.parametrize("left_running", [False, True])
def test_an_attached_kernel_outlives_the_session(bench, spinner, left_running):
    with subprocess.Popen([spinner], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "spinning\n"
            request = DebugRequest(pid=process.pid, debugger="cuda-gdb")
            with DebugSession(bench, request, on_text=print) as session:
                assert (session.status, session.state().reason) == ("stopped", "attached")
                check_the_spinning_warps(session)
                session.resume()
                session.wait(seconds=1)
                if not left_running:
                    pause(session)
            assert process.communicate("\n", timeout=60)[0] == "finished 0, mark 1063\n"
        finally:
            process.kill()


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
