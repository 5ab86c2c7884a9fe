"""The worker's main process: starts jobs in nurseries, relays their messages, and ends them with the link."""

import contextlib
import json
import os
import queue
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO

from ktui.worker import wire
from ktui.worker.bootstrap import LOADER
from ktui.worker.nursery import DATAGRAM_LIMIT
from ktui.worker.output import BoundedOutput
from ktui.worker.processes import describe_exit, kill_tree

READY = b"\0ktui-worker-ready\0"
"""Whatever precedes this on stdout, such as a login banner, is not ours."""

_DRAIN_READS = 32


def _in_background(function: Callable[[], None]) -> None:
    threading.Thread(target=function, daemon=True).start()


class _Job:
    def __init__(self, request: wire.Message, reply: Callable[[wire.Message], None]) -> None:
        self.id: int = request["id"]
        self._reply = reply
        self._timeout: float | None = request["timeout"]
        self._socket, theirs = socket.socketpair()
        self._output, output_writer = os.pipe()
        self.descriptors = [theirs.detach(), output_writer]
        self._pid: int | None = None
        self._stopped: str | None = None
        self._deadline = float("inf")
        self.exit: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.inbox: queue.SimpleQueue[wire.Message | None] = queue.SimpleQueue()
        self.inbox.put({"data": {"job": request["job"], "params": request["params"]}})

    def started(self, pid: int) -> None:
        self._pid = pid
        if self._timeout:
            self._deadline = time.monotonic() + self._timeout
        if self._stopped:
            kill_tree(pid)

    def stop(self, reason: str) -> None:
        self._stopped = self._stopped or reason
        if self._pid:
            kill_tree(self._pid)

    def feed(self) -> None:
        with contextlib.suppress(OSError):
            while (message := self.inbox.get()) is not None:
                self._socket.sendall(wire.encode(message))

    def relay(self) -> None:
        output = BoundedOutput(lambda text: self._send("event", event="output", fields={"text": text}))
        ending = self._relay_until_end(output)
        for _ in range(_DRAIN_READS):
            if not (select.select([self._output], [], [], 0)[0] and self._read_output(output)):
                break
        output.finish()
        if ending is None:
            how = self.exit.get()
            ending = {"type": "failure", "kind": self._stopped or "crashed", "cause": f"The process {how}."}
        else:
            self.stop("finished")
        self._reply({**ending, "id": self.id})
        self.inbox.put(None)
        self._socket.close()
        os.close(self._output)

    def _relay_until_end(self, output: BoundedOutput) -> wire.Message | None:
        waiting = [self._socket.fileno(), self._output]
        with self._socket.makefile("rb", buffering=0) as stream:
            while True:
                ready = select.select(waiting, [], [], 0.25)[0]
                if time.monotonic() > self._deadline:
                    self.stop("timeout")
                if self._output in ready and not self._read_output(output):
                    waiting.remove(self._output)
                if self._socket.fileno() in ready:
                    try:
                        message = wire.read(stream)  # type: ignore[arg-type]
                    except wire.WireError:
                        self.stop("crashed")
                        return None
                    if message is None or message.get("type") != "event":
                        return message
                    self._reply({**message, "id": self.id})

    def _read_output(self, output: BoundedOutput) -> bool:
        data = os.read(self._output, 65536)
        if data:
            output.feed(data)
        return bool(data)

    def _send(self, kind: str, **fields: object) -> None:
        self._reply({"type": kind, "id": self.id, **fields})


class _Nursery:
    def __init__(self, payload: bytes, request: wire.Message) -> None:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._jobs: dict[int, _Job] = {}
        python = os.path.expanduser(request["python"] or sys.executable)
        with theirs:
            self.process = subprocess.Popen(
                [python, "-c", LOADER, "ktui.worker.nursery", str(theirs.fileno()), request["warm"] or ""],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **request["env"]},
                start_new_session=True,
            )
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError), self.process.stdin as stdin:
            stdin.write(payload)
        _in_background(self._listen)

    def start(self, job: _Job, request: wire.Message) -> None:
        self._jobs[job.id] = job
        order = {key: request[key] for key in ("id", "prepare", "idle_seconds")}
        try:
            socket.send_fds(self._control, [json.dumps(order).encode()], job.descriptors)
        except OSError:
            job.exit.put(f"{self.process.args[0]} could not start")  # type: ignore[index,str-bytes-safe]
        for descriptor in job.descriptors:
            os.close(descriptor)

    def _listen(self) -> None:
        with contextlib.suppress(OSError):
            while data := self._control.recv(DATAGRAM_LIMIT):
                report = json.loads(data)
                if "pid" in report:
                    self._jobs[report["id"]].started(report["pid"])
                else:
                    self._jobs.pop(report["id"]).exit.put(describe_exit(report["status"]))
        kill_tree(self.process.pid)
        how = describe_exit(self.process.wait())
        self._control.close()
        for job in list(self._jobs.values()):
            job.stop("crashed")
            job.exit.put(f"that keeps the imports loaded {how}")


class Supervisor:
    def __init__(self, payload: bytes, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._payload = payload
        self._requests = requests
        self._replies = replies
        self._replying = threading.Lock()
        self._jobs: dict[int, _Job] = {}
        self._nurseries: dict[str, _Nursery] = {}

    def serve(self) -> None:
        try:
            while (request := wire.read(self._requests)) is not None:
                job = self._jobs.get(request["id"])
                if request["type"] == "start":
                    self._start(request)
                elif job and request["type"] == "cancel":
                    job.stop("cancelled")
                elif job and request["type"] == "input":
                    job.inbox.put(request)
        finally:
            for job in list(self._jobs.values()):
                job.stop("cancelled")
            for nursery in self._nurseries.values():
                if nursery.process.poll() is None:
                    kill_tree(nursery.process.pid)

    def _start(self, request: wire.Message) -> None:
        key = json.dumps([request["python"], request["warm"], request["env"]], sort_keys=True)
        if key not in self._nurseries or self._nurseries[key].process.poll() is not None:
            try:
                self._nurseries[key] = _Nursery(self._payload, request)
            except OSError as error:
                cause = f"Cannot run {request['python']}: {error.strerror}."
                self._reply({"type": "failure", "id": request["id"], "kind": "unavailable", "cause": cause})
                return
        job = self._jobs[request["id"]] = _Job(request, self._reply)
        self._nurseries[key].start(job, request)
        _in_background(job.feed)
        _in_background(job.relay)

    def _reply(self, message: wire.Message) -> None:
        if message["type"] != "event":
            self._jobs.pop(message["id"], None)
        with self._replying, contextlib.suppress(OSError):
            wire.write(self._replies, message)


def main(payload: bytes) -> None:
    # The protocol moves off the standard descriptors, where libraries print.
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as replies:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        replies.write(READY)
        replies.flush()
        Supervisor(payload, requests, replies).serve()
        os._exit(0)
