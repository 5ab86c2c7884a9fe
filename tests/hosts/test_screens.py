import os
import signal
import sys
import tempfile
import termios
from pathlib import Path

import pytest

from ktui.config import HostSettings
from ktui.model.location import Location
from ktui.workbench.bench import Bench
from ktui.worker.core.processes import children
from tests.support import processes
from tests.support.screen import running
from tests.support.sshd import PASSPHRASE
from tests.support.terminal import KTUI, Terminal


@pytest.fixture
def notes(sshd):
    (path := sshd.home / "notes [b] 核.bin").write_bytes(b"\0\1remote-bytes")
    yield path
    path.unlink()


def header(screen):
    return screen.text().splitlines()[0]


async def test_a_login_asks_in_dialogs_and_can_be_tried_again(server, notes):
    with Bench(server.config()) as bench:
        async with running(bench, size=(80, 24)) as screen:
            await screen.until(lambda: len(screen.app.screen_stack) == 2)
            await screen.press("escape")
            screen.app.open(Location(str(notes), "locked"))
            await screen.see("Enter passphrase")
            await screen.press("escape")
            await screen.see("locked ✗ not connected (H)")
            await screen.press("H")
            await screen.answer("locked")
            await screen.see("Work on locked")
            await screen.press("enter")
            await screen.see("Enter passphrase")
            await screen.press(*"open")
            await screen.see("••••")
            await screen.answer(PASSPHRASE)
            await screen.until(lambda: header(screen).split() == ["ktui", "locked"])
            screen.app.open(Location(str(notes), "unknown"))
            await screen.see("SHA256:")
            await screen.press("y")
            await screen.see("locked +unknown")
            await screen.said("Permanently added")


async def test_a_dropped_link_shows_keeps_the_screen_and_comes_back(server, notes):
    with Bench(server.config()) as bench:
        async with running(bench, Location(f"~/{notes.name}", "gpu1")) as screen:
            await screen.see("remote-bytes")
            server.wire.down = True
            server.wire.cut()
            await screen.see("gpu1 ✗ reconnecting")
            assert "remote-bytes" in screen.text()
            server.wire.down = False
            await screen.said("Reconnected to gpu1.")
            await screen.press("H")
            await screen.see("in use · connected")
            await screen.press("enter")
            await screen.answer("Disconnect")
            await screen.said("Disconnected from gpu1.")
            assert header(screen).split() == ["ktui", "local"]
            server.wait_until_idle()


async def test_files_are_browsed_and_a_python_is_picked_there(sshd, notes):
    with Bench(sshd.config(hosts={"gpu1": HostSettings()}, host="gpu1")) as bench:
        async with running(bench) as screen:
            await screen.see(f"Project · gpu1:{sshd.home}")
            await screen.answer("notes")
            await screen.see("remote-bytes")
            await screen.press("H")
            await screen.see("Hosts")
            await screen.press("enter")
            await screen.answer("Python")
            await screen.see("Let ktui search")
            await screen.answer(sys.prefix)
            await screen.said("gpu1 uses")
    with Bench(sshd.config(hosts={"gpu1": HostSettings()})) as bench:
        assert bench.host("gpu1").interpreter().path == f"{sys.prefix}/bin/python"


def in_terminal(server, *arguments, **variables):
    folders = {name: value for name, value in os.environ.items() if name.startswith("XDG_")}
    env = {**folders, "KTUI_SSH": server.command, **variables}
    return Terminal(
        ["env", *(f"{name}={value}" for name, value in env.items()), *KTUI, *arguments], (120, 24)
    )


def test_a_plain_command_asks_on_the_terminal(server):
    with in_terminal(server, "compile", "locked:absent.py") as terminal:
        terminal.see("Enter passphrase")
        terminal.type(PASSPHRASE + "\n")
        screen = terminal.see("[exit 2]")
    assert f"locked:{server.home}/absent.py: No such file" in screen and "芝麻" not in screen
    with in_terminal(server, "compile", "unknown:absent.py") as terminal:
        terminal.see("continue connecting")
        terminal.type("no\n")
        assert "was not accepted" in terminal.see("[exit 3]")


def test_ctrl_c_at_a_prompt_gives_the_echo_back(server):
    with in_terminal(server, "compile", "locked:absent.py") as terminal:
        terminal.see("Enter passphrase")
        device = terminal.tmux("display", "-p", "#{pane_tty}").strip()
        with open(device) as tty:
            assert not termios.tcgetattr(tty)[3] & termios.ECHO
            shell = int(terminal.tmux("display", "-p", "#{pane_pid}"))
            os.kill(children(shell)[0], signal.SIGINT)
            terminal.see("[exit 130]")
            assert termios.tcgetattr(tty)[3] & termios.ECHO


def test_a_ktui_killed_at_a_prompt_leaves_nothing(server):
    mark = processes.new_mark()
    with tempfile.TemporaryDirectory() as folder:
        with in_terminal(server, "locked:k.py", TMPDIR=folder, **{processes.MARK: mark}) as terminal:
            terminal.see("Enter passphrase")
            (ktui,) = (pid for pid, command in processes.marked(mark).items() if "-m ktui" in command)
            os.kill(ktui, signal.SIGKILL)
            processes.wait_until_none(mark)
        assert not list(Path(folder).iterdir())
