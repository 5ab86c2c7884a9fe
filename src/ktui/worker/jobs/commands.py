"""Runs programs on the host, and records each in the command log."""

import contextlib
import math
import os
import selectors
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from typing import IO

from ktui.model.tools import Completed
from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext, JobError
from ktui.worker.core.processes import kill_tree

OUTPUT_LIMIT = 384 * 2**20
_DAEMON_GRACE_SECONDS = 0.2


def run_logged(
    context: JobContext,
    argv: Sequence[str],
    *,
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    stream: bool = False,
    quiet: bool = False,
    seconds: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """With `stream`, output goes to the job's own instead. `quiet` keeps a poll out of the log.

    After `seconds`, a program whose output is captured is killed, which raises `TimeoutError`.
    """
    capture = None if stream else subprocess.PIPE
    folder = os.path.expanduser(cwd) if cwd else None
    log_ending = None if quiet else context.log_command(argv)
    try:
        process = subprocess.Popen(
            [os.path.expanduser(argv[0]), *argv[1:]],
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=capture,
            stderr=capture,
        )
    except OSError as error:
        if folder and error.filename == folder:
            raise JobError("input", f"Cannot work in {folder}: {error.strerror}.") from error
        raise JobError("unavailable", f"Cannot run {argv[0]}: {error.strerror}.") from error
    if process.stdin:
        threading.Thread(target=_feed, args=(process.stdin, stdin), daemon=True).start()
    stdout, stderr = _collect(process, argv[0], time.monotonic() + (seconds or math.inf))
    status = process.wait()
    if log_ending:
        log_ending(status)
    return subprocess.CompletedProcess(argv, status, stdout, stderr)


@job
def run(
    context: JobContext,
    argv: Sequence[str],
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    stream: bool = False,
    quiet: bool = False,
) -> Completed:
    done = run_logged(context, argv, cwd=cwd, env=env, stdin=stdin, stream=stream, quiet=quiet)
    return Completed(tuple(argv), done.returncode, done.stdout, done.stderr)


def _feed(pipe: IO[bytes], data: bytes) -> None:
    with contextlib.suppress(OSError), pipe:
        pipe.write(data)


def _collect(process: "subprocess.Popen[bytes]", name: str, deadline: float) -> tuple[bytes, bytes]:
    """Unlike `communicate`, this has a limit, and does not wait for a daemon that holds the pipes open."""
    if not (process.stdout and process.stderr):
        return b"", b""
    outputs = bytearray(), bytearray()
    with selectors.DefaultSelector() as selector, process.stdout, process.stderr:
        selector.register(process.stdout, selectors.EVENT_READ, outputs[0])
        selector.register(process.stderr, selectors.EVENT_READ, outputs[1])
        while selector.get_map():
            ended = process.poll() is not None
            ready = selector.select(_DAEMON_GRACE_SECONDS)
            if ended and not ready:
                break
            if time.monotonic() > deadline:
                kill_tree(process.pid)
                raise TimeoutError
            for key, _ in ready:
                if data := os.read(key.fd, 2**16):
                    key.data.extend(data)
                else:
                    selector.unregister(key.fileobj)
            if sum(map(len, outputs)) > OUTPUT_LIMIT:
                process.kill()
                raise JobError("input", f"{name} printed more than the limit of {OUTPUT_LIMIT >> 20} MiB.")
    return bytes(outputs[0]), bytes(outputs[1])
