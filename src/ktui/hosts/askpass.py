"""Brings ssh's questions to ktui, through the program that `SSH_ASKPASS` names."""

import contextlib
import json
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ktui.storage.files import write_file
from ktui.storage.folders import cache_folder

_PROGRAM = '#!/bin/sh\nexec "$KTUI_ASKPASS_PYTHON" -I -S "$KTUI_ASKPASS_CLIENT" "$@"\n'
_LONGEST_SOCKET_FOLDER = 70
_CLIENT_SECONDS = 5


@dataclass(frozen=True)
class Question:
    text: str
    hint: str
    """ssh's `SSH_ASKPASS_PROMPT`: `confirm`, `none` for a notice, or empty."""
    channel: socket.socket

    def answer(self, text: str | None) -> None:
        with self.channel, contextlib.suppress(OSError):
            self.channel.sendall(json.dumps(text).encode())


class Askpass:
    def __init__(self, listener: socket.socket, env: dict[str, str]) -> None:
        self.listener = listener
        self.env = env
        self._asked: list[socket.socket] = []

    def accept(self) -> Question | None:
        channel, _ = self.listener.accept()
        self._asked.append(channel)
        channel.settimeout(_CLIENT_SECONDS)
        with contextlib.suppress(OSError, ValueError), channel.makefile("rb") as stream:
            text, hint = json.loads(stream.readline())
            return Question(text, hint, channel)
        return None

    def close(self) -> None:
        for channel in self._asked:
            channel.close()


@contextlib.contextmanager
def listening() -> Iterator[Askpass]:
    """Answers pass through a socket in a private folder, and touch no file, argument or variable."""
    parent = tempfile.gettempdir()
    folder = tempfile.mkdtemp("", "ktui-ask-", parent if len(parent) < _LONGEST_SOCKET_FOLDER else "/tmp")
    try:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address := os.path.join(folder, "socket"))
            listener.listen()
            env = {
                "SSH_ASKPASS": str(_program()),
                "SSH_ASKPASS_REQUIRE": "force",
                # Before OpenSSH 8.4, askpass is used only with a display.
                "DISPLAY": os.environ.get("DISPLAY") or "none",
                "KTUI_ASKPASS_PYTHON": sys.executable,
                "KTUI_ASKPASS_CLIENT": str(Path(__file__).with_name("askpass_client.py")),
                "KTUI_ASKPASS_SOCKET": address,
            }
            with contextlib.closing(Askpass(listener, env)) as askpass:
                yield askpass
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _program() -> Path:
    """Not in the temporary folder, which hardened machines mount `noexec`."""
    path = cache_folder("programs") / "askpass-1"
    if not os.access(path, os.X_OK):
        write_file(path, _PROGRAM)
        path.chmod(0o700)
    return path
