"""Runs programs on the host, and records each in the command log."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ktui.worker.context import JobContext, JobError


def run_logged(
    context: JobContext,
    argv: Sequence[str],
    *,
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    stream: bool = False,
    quiet: bool = False,
) -> subprocess.CompletedProcess[bytes]:
    """With `stream`, output goes to the job's own instead. `quiet` keeps a poll out of the log."""
    capture = None if stream else subprocess.PIPE
    started = time.monotonic()
    if not quiet:
        context.emit("command", argv=list(argv))
    try:
        done = subprocess.run(
            argv,
            cwd=cwd and os.path.expanduser(cwd),
            env={**os.environ, **(env or {})},
            input=stdin,
            stdout=capture,
            stderr=capture,
            check=False,
        )
    except OSError as error:
        raise JobError("unavailable", f"Cannot run {argv[0]}: {error.strerror}.") from error
    if not quiet:
        context.emit("command", argv=list(argv), status=done.returncode, seconds=time.monotonic() - started)
    return done


def run(context: JobContext, argv: list[str], **options: Any) -> dict[str, Any]:
    done = run_logged(context, argv, **options)
    return {"status": done.returncode, "stdout": done.stdout or b"", "stderr": done.stderr or b""}
