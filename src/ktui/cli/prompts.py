"""Asks a login's questions on the terminal, as ssh itself would."""

import contextlib
import os
import select
import termios
from collections.abc import Iterator

from ktui.model.hosts import Prompt, Prompter
from ktui.model.task import Task
from ktui.model.text import printable

_TERMINAL = "/dev/tty"
_LOCAL_MODES = 3


def terminal_prompter() -> Prompter | None:
    """`None` without a terminal. Redirected stdin and stdout do not matter."""
    try:
        os.close(os.open(_TERMINAL, os.O_RDWR))
    except OSError:
        return None
    return _ask


def _ask(prompt: Prompt, task: Task) -> str | None:
    terminal = os.open(_TERMINAL, os.O_RDWR)
    try:
        with _without_echo(terminal) if prompt.kind == "secret" else contextlib.nullcontext():
            os.write(terminal, f"\r\x1b[K{printable(prompt.text)} ".encode())
            while not select.select([terminal], [], [], 0.1)[0]:
                task.check()
            line = os.fsdecode(os.read(terminal, 4096))
    finally:
        os.close(terminal)
    answer = line.removesuffix("\n")
    if prompt.kind == "secret":
        return answer if line else None
    is_fingerprint = answer.startswith("SHA256:") and answer in prompt.text.replace(".", " ").split()
    return answer if answer.strip().lower() in ("y", "yes") or is_fingerprint else None


@contextlib.contextmanager
def _without_echo(terminal: int) -> Iterator[None]:
    before, silent = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    silent[_LOCAL_MODES] &= ~termios.ECHO
    termios.tcsetattr(terminal, termios.TCSAFLUSH, silent)
    try:
        yield
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, before)
        os.write(terminal, b"\n")
