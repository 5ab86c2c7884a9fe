"""Drives the real program in a private tmux server."""

import os
import shlex
import subprocess
import sys
import time

from tests.support import needs

KTUI = [sys.executable, "-m", "ktui"]


class Terminal:
    def __init__(self, argv, size=(80, 24), cwd="."):
        self._tmux = [needs.tool("tmux"), "-u", "-f", os.devnull, "-L", f"ktui-test-{os.urandom(4).hex()}"]
        command = f'unset COLORTERM; {shlex.join(map(str, argv))}; echo "[exit $?]"; sleep 600'
        self.tmux("new-session", "-d", "-x", str(size[0]), "-y", str(size[1]), "-c", str(cwd), command)

    def tmux(self, *args):
        return subprocess.run([*self._tmux, *args], check=True, capture_output=True, text=True).stdout

    def text(self):
        return self.tmux("capture-pane", "-p")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", text)

    def wait_for(self, text, seconds=120, interval=0.05):
        deadline = time.monotonic() + seconds
        while text not in (screen := self.text()):
            assert time.monotonic() < deadline and "[exit " not in screen, (
                f"{text!r} never appeared:\n{screen}"
            )
            time.sleep(interval)
        return screen

    def see(self, text, seconds=120):
        """The screen that holds `text`, once the rest of that frame has been drawn too."""
        screen = self.wait_for(text, seconds)
        for _ in range(10):
            time.sleep(0.05)
            if (later := self.text()) == screen or text not in later:
                break
            screen = later
        return screen

    def until_gone(self, text, seconds=120):
        """And has stayed away for half a second."""
        deadline = last_seen = time.monotonic()
        while time.monotonic() - last_seen < 0.5:
            assert time.monotonic() < deadline + seconds, f"{text!r} never went:\n{self.text()}"
            if text in self.text():
                last_seen = time.monotonic()
            time.sleep(0.05)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")
