"""The process that runs one job."""

import contextlib
import errno
import faulthandler
import os
import select
import socket
import sys
from typing import Any, NoReturn

from ktui.worker.core import control, wire
from ktui.worker.core.calls import invoke
from ktui.worker.core.context import JobContext, JobError

Preparation = tuple[str, dict[str, Any]] | None


def run(handover: socket.socket, prepare: Preparation, warm_failure: wire.Frame | None) -> NoReturn:
    """Prepares, waits for the job's descriptors, and answers its request."""
    try:
        if prepare and not warm_failure:
            # The job meets the same fault again, and can report it.
            with contextlib.suppress(Exception):
                function, params = prepare
                invoke(function, lambda seconds: bool(select.select([handover], [], [], seconds)[0]), params)
        with handover:
            _, (messages, output) = control.receive(handover)
        flush_output()
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        faulthandler.enable(all_threads=False)
        with open(messages, "r+b", buffering=0) as stream:
            context = JobContext(stream)
            request = context.receive()
            if warm_failure:
                context.send(warm_failure)
            else:
                _answer(context, request)
    finally:
        os._exit(0)


def describe_failure(error: BaseException) -> wire.Frame:
    if isinstance(error, JobError):
        return {"type": "failure", **error.record}
    if isinstance(error, OSError) and error.strerror:
        cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
        failure = {"type": "failure", "kind": "input", "cause": cause, "names_path": bool(error.filename)}
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return {
                **failure,
                "kind": "unavailable",
                "next_step": "Free some space there, or check your quota.",
            }
        return failure
    if isinstance(error, UnicodeEncodeError) and error.encoding != "utf-8":
        cause = f"{error.object[:200]!r} cannot be written in the host's encoding, {error.encoding}."
        return {"type": "failure", "kind": "input", "cause": cause, "next_step": "Set LC_ALL=C.UTF-8 there."}
    if isinstance(error, ImportError):
        return {"type": "failure", "kind": "unavailable", "cause": f"{sys.executable}: {error}"}
    if isinstance(error, wire.WireError):
        return {"type": "failure", "kind": "input", "cause": f"The result is too large: {error}."}
    if isinstance(error, SystemExit):
        return {"type": "failure", "kind": "crashed", "cause": f"The process called exit({error.code!r})."}
    import traceback

    cause, detail = f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error))
    return {"type": "failure", "kind": "internal", "cause": cause, "detail": detail}


def _answer(context: JobContext, request: wire.Frame) -> None:
    runner = os.getpid()
    try:
        try:
            value = invoke(request["job"], context, request["params"])
        finally:
            flush_output()
            # A copy that the job forked must not answer too.
            if os.getpid() != runner:
                os._exit(0)
        context.send({"type": "result", "value": value})
    except BaseException as error:
        context.send(describe_failure(error))


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
