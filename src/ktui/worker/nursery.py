"""A process that keeps imports warm and forks a runner for each job.

It has one thread and never touches a device, so forking it is safe. The supervisor sends it one
datagram per job, with the job's two descriptors; it answers with the runner's pid and exit status.
"""

import contextlib
import faulthandler
import json
import os
import select
import signal
import socket
import sys
import time
import traceback
from dataclasses import dataclass
from typing import Any, NoReturn

from ktui.worker import wire
from ktui.worker.context import JobContext, JobError, resolve
from ktui.worker.processes import kill_tree

DATAGRAM_LIMIT = 4096


@dataclass
class _Runner:
    pid: int
    handover: socket.socket
    prepare: str | None
    job: int | None = None
    expires: float = float("inf")


class Nursery:
    def __init__(self, control: socket.socket, warm: str | None) -> None:
        self._control = control
        self._warm = warm
        self._warm_failure: wire.Message | None = None
        self._runners: dict[int, _Runner] = {}
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._next_spare: dict[str, Any] | None = None

    def serve(self) -> None:
        try:
            if self._warm:
                resolve(self._warm)()
        except Exception as error:
            self._warm_failure = _failure(error)
        self._wake_writer.setblocking(False)
        signal.set_wakeup_fd(self._wake_writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        try:
            while self._step():
                pass
        finally:
            for pid in self._runners:
                kill_tree(pid)
            kill_tree(os.getpid())

    def _step(self) -> bool:
        timeout = 1.0 if self._spare() else None
        ready = select.select([self._control, self._wake_reader], [], [], timeout)[0]
        if self._wake_reader in ready:
            self._wake_reader.recv(4096)
        if self._control in ready:
            data, descriptors, _, _ = socket.recv_fds(self._control, DATAGRAM_LIMIT, 2)
            if not data:
                return False
            self._start(json.loads(data), descriptors)
        self._reap()
        spare = self._spare()
        if spare and spare.expires < time.monotonic():
            kill_tree(spare.pid)
        return True

    def _spare(self) -> _Runner | None:
        return next((runner for runner in self._runners.values() if runner.job is None), None)

    def _start(self, order: dict[str, Any], descriptors: list[int]) -> None:
        self._reap()
        runner = self._spare()
        if runner is None or runner.prepare != order["prepare"]:
            runner = self._fork(order["prepare"], inherited=descriptors)
        runner.job = order["id"]
        self._control.send(json.dumps({"id": runner.job, "pid": runner.pid}).encode())
        with contextlib.suppress(OSError):
            socket.send_fds(runner.handover, [b"job"], descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        if order["prepare"]:
            self._next_spare = order

    def _reap(self) -> None:
        for runner in list(self._runners.values()):
            pid, status = os.waitpid(runner.pid, os.WNOHANG)
            if not pid:
                continue
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            del self._runners[pid]
            runner.handover.close()
            if runner.job is not None:
                report = {"id": runner.job, "status": os.waitstatus_to_exitcode(status)}
                self._control.send(json.dumps(report).encode())
        # Prepared only between jobs, so that it cannot disturb a measurement.
        if self._next_spare and not self._runners:
            order, self._next_spare = self._next_spare, None
            self._fork(order["prepare"], inherited=[]).expires = time.monotonic() + order["idle_seconds"]

    def _fork(self, prepare: str | None, inherited: list[int]) -> _Runner:
        ours, theirs = socket.socketpair()
        pid = os.fork()
        if pid == 0:
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            others = [runner.handover for runner in self._runners.values()]
            for channel in (ours, self._control, self._wake_reader, self._wake_writer, *others):
                channel.close()
            for descriptor in inherited:
                os.close(descriptor)
            self._run(theirs, prepare)
        theirs.close()
        self._runners[pid] = _Runner(pid, ours, prepare)
        return self._runners[pid]

    def _run(self, handover: socket.socket, prepare: str | None) -> NoReturn:
        try:
            if prepare and not self._warm_failure:
                # Only a head start: the job meets the same failure and reports it properly.
                with contextlib.suppress(Exception):
                    resolve(prepare)()
            messages, output = socket.recv_fds(handover, DATAGRAM_LIMIT, 2)[1]
            os.set_inheritable(messages, False)
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            faulthandler.enable(all_threads=False)
            with open(messages, "r+b", buffering=0) as stream:
                context = JobContext(stream)
                self._answer(context, context.receive())
        finally:
            os._exit(0)

    def _answer(self, context: JobContext, request: wire.Message) -> None:
        try:
            if self._warm_failure:
                context.send(self._warm_failure)
                return
            value = resolve(request["job"])(context, **request["params"])
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(OSError, ValueError):
                    stream.flush()
            context.send({"type": "result", "value": value})
        except Exception as error:
            context.send(_failure(error))


def _failure(error: Exception) -> wire.Message:
    if isinstance(error, JobError):
        return {"type": "failure", **error.record}
    if isinstance(error, OSError) and error.strerror:
        cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
        return {"type": "failure", "kind": "input", "cause": cause}
    if isinstance(error, ImportError):
        return {"type": "failure", "kind": "unavailable", "cause": f"{sys.executable}: {error}"}
    detail = "".join(traceback.format_exception(error))
    return {
        "type": "failure",
        "kind": "internal",
        "cause": f"{type(error).__name__}: {error}",
        "detail": detail,
    }


def main(payload: bytes) -> None:
    control = socket.socket(fileno=int(sys.argv[2]))
    control.set_inheritable(False)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    Nursery(control, sys.argv[3] or None).serve()
