"""The worker's main process: starts jobs in nurseries, relays their messages, and ends them with the link."""

import contextlib
import os
import signal
import sys
import threading
import time
from typing import TYPE_CHECKING, NoReturn

from ktui.worker.core import wire
from ktui.worker.core.nurseries import Nurseries
from ktui.worker.core.processes import adopt_orphans
from ktui.worker.core.relay import Relay, in_background

if TYPE_CHECKING:
    from ktui.worker.core.scratch import Scratch

_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


class Supervisor:
    def __init__(self, payload: bytes, requests: int, replies: int) -> None:
        self._requests = wire.Incoming(requests, self._check_silence)
        self._replies = replies
        self._replying = threading.Lock()
        self._jobs: dict[int, Relay] = {}
        self._nurseries = Nurseries(payload)
        self._scratch: Scratch | None = None
        self._compress = False
        self._ending = False
        self._silence_limit: float | None = None

    def serve(self) -> None:
        while (request := wire.read(self._requests)) is not None:
            job = self._jobs.get(request.get("id", -1))
            if request["type"] == "hello":
                self._greet(request)
            elif request["type"] == "start":
                self._start(request)
            elif request["type"] == "scratch":
                self._answer_scratch(request)
            elif job and request["type"] == "cancel":
                job.stop("cancelled")
            elif job and request["type"] == "input":
                job.send(request)

    def end(self) -> NoReturn:
        self._ending = True
        try:
            for number in _ENDING_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            for job in list(self._jobs.values()):
                job.stop("cancelled")
            self._nurseries.close()
            if self._scratch:
                self._scratch.remove()
            # On a dead link this write may block, so the process does not wait for it.
            farewell = threading.Thread(target=self._write, args=({"type": "bye"},), daemon=True)
            farewell.start()
            farewell.join(0.5)
        finally:
            os._exit(0)

    def _greet(self, hello: wire.Frame) -> None:
        for name, value in hello["env"].items():
            os.environ[name] = os.path.expandvars(os.path.expanduser(value))
        self._compress, self._silence_limit = hello["compress"], hello["silence_limit"]
        if self._silence_limit:
            in_background(self._beat)
        facts = {"home": os.path.expanduser("~"), "cwd": _working_folder()}
        self._write({"type": "hello", **facts})

    def _beat(self) -> None:
        while True:
            time.sleep(wire.BEAT_SECONDS)
            self._write({"type": "beat"})

    def _check_silence(self, seconds: float) -> None:
        """A dead network, or `kubectl exec`, never closes stdin."""
        if self._silence_limit and seconds >= self._silence_limit:
            sys.exit()

    def _start(self, request: wire.Frame) -> None:
        try:
            nursery = self._nurseries.get(request)
            job = self._jobs[request["id"]] = Relay(request, self._reply)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            self._refuse(request, f"Cannot run {request['python'] or sys.executable}: {reason}.")
        else:
            nursery.start(job, request)
            job.begin()

    def _answer_scratch(self, request: wire.Frame) -> None:
        from ktui.worker.core.scratch import Scratch

        try:
            if self._scratch is None:
                self._scratch = Scratch()
                in_background(self._scratch.remove_abandoned)
        except OSError as error:
            cause = f"Cannot make a temporary folder on {os.uname().nodename}: {error.strerror}."
            self._refuse(request, cause, "Free some space, or set TMPDIR in the host's env.")
        else:
            self._write({"type": "result", "id": request["id"], "value": self._scratch.path})

    def _refuse(self, request: wire.Frame, cause: str, next_step: str = "") -> None:
        failure = {"kind": "unavailable", "cause": cause, "next_step": next_step}
        self._write({"type": "failure", "id": request["id"], **failure})

    def _reply(self, message: wire.Frame) -> None:
        if message["type"] != "event":
            self._jobs.pop(message["id"], None)
        if not self._ending:
            self._write(message)

    def _write(self, message: wire.Frame) -> None:
        frame = wire.encode(message, self._compress)
        with self._replying, contextlib.suppress(OSError):
            wire.write_all(self._replies, frame)


def _working_folder() -> str:
    with contextlib.suppress(OSError):
        return os.getcwd()
    return os.path.expanduser("~")


def main(payload: bytes) -> None:
    # The protocol moves off the standard descriptors, where libraries print.
    requests, replies = os.dup(0), os.dup(1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    if os.isatty(replies):
        # As under `srun --unbuffered`. A terminal that is not raw rewrites line ends.
        import tty

        tty.setraw(replies)
    adopt_orphans()
    supervisor = Supervisor(payload, requests, replies)
    for number in _ENDING_SIGNALS:
        signal.signal(number, lambda *_: sys.exit())
    try:
        wire.write_all(replies, wire.READY)
        supervisor.serve()
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        supervisor.end()
