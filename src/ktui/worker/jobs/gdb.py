"""Runs a debugger on the host and relays its machine interface."""

import codecs
import contextlib
import os
import pty
import signal
import subprocess
import threading
import time
import tty
from dataclasses import dataclass

from ktui.model.wire import Event, Printed
from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext, JobError
from ktui.worker.core.processes import descendants

LINE_LIMIT = 16 * 2**20
OUTPUT_BYTES_A_SECOND = 32 * 1024


@dataclass(frozen=True)
class TerminalOpened(Event):
    """The program under the debugger is to print here."""

    path: str


@dataclass(frozen=True)
class Line(Event):
    text: str


@job
def relay(context: JobContext, argv: list[str], cwd: str | None, env: dict[str, str]) -> int:
    """Receives text for its input, or `None` to interrupt it. Returns the debugger's exit status."""
    # The program gets a terminal of its own, so that what it prints cannot pass for the debugger's answers.
    terminal, program_side = pty.openpty()
    tty.setraw(program_side)
    log_ending = context.log_command(argv)
    try:
        debugger = subprocess.Popen(
            argv,
            cwd=cwd and os.path.expanduser(cwd),
            env={**os.environ, **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    except OSError as error:
        raise JobError("unavailable", f"Cannot run {argv[0]}: {error.filename}: {error.strerror}.") from error
    assert debugger.stdout
    context.emit(TerminalOpened(os.ttyname(program_side)))
    threading.Thread(target=_feed, args=(context, debugger), daemon=True).start()
    threading.Thread(target=_relay_output, args=(context, terminal), daemon=True).start()
    while line := debugger.stdout.readline(LINE_LIMIT):
        context.emit(Line(line.decode(errors="replace").rstrip("\r\n")))
    status = debugger.wait()
    log_ending(status)
    return status


def _feed(context: JobContext, debugger: "subprocess.Popen[bytes]") -> None:
    assert debugger.stdin
    with contextlib.suppress(OSError, EOFError):
        while True:
            text = context.receive()
            if text is None:
                os.kill(_behind_wrappers(debugger.pid), signal.SIGINT)
            else:
                debugger.stdin.write(text.encode(errors="replace"))
                debugger.stdin.flush()


def _behind_wrappers(pid: int) -> int:
    """Vendors start their debugger from a shell script, which would not pass a signal on."""
    for member in (pid, *descendants(pid)):
        with contextlib.suppress(OSError):
            if "gdb" in os.path.basename(os.readlink(f"/proc/{member}/exe")):
                return member
    return pid


def _relay_output(context: JobContext, terminal: int) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    second, sent = 0, 0
    with contextlib.suppress(OSError):
        while data := os.read(terminal, 8192):
            if second != int(time.monotonic()):
                second, sent = int(time.monotonic()), 0
            if sent < OUTPUT_BYTES_A_SECOND:
                sent += len(data)
                gap = "\n… output left out …\n" if sent >= OUTPUT_BYTES_A_SECOND else ""
                context.emit(Printed(decoder.decode(data) + gap))
