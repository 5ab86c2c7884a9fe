"""One running worker, and the jobs that share its stdio."""

import contextlib
import itertools
import queue
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ktui.hosts.carrier import Carrier
from ktui.hosts.diagnosis import quote
from ktui.hosts.job import Job, LinkLostError, Runtime, read_event
from ktui.model.errors import InputError
from ktui.model.location import LOCAL
from ktui.model.wire import CommandEnded, CommandStarted, Event
from ktui.worker.core import wire
from ktui.worker.core.calls import Call, Result
from ktui.worker.core.processes import describe_exit
from ktui.worker.core.records import TYPE_KEY, flatten

_SUSPECT_SECONDS = 3
_COMMAND_EVENTS = (CommandStarted.type_name, CommandEnded.type_name)
_FAREWELL_SECONDS = 3


@dataclass(frozen=True)
class Terms:
    host: str
    env: Mapping[str, str]
    compress: bool
    silence_limit: float | None
    """`None` for a pipe to a child, whose end cannot go unnoticed."""

    def hello(self) -> bytes:
        terms = {"env": dict(self.env), "compress": self.compress, "silence_limit": self.silence_limit}
        return wire.encode({"type": "hello", **terms})


@dataclass(frozen=True)
class LinkListener:
    """Called on the link's own thread."""

    on_command: Callable[[Sequence[str], int | None, float | None], None]
    on_silence: Callable[[bool], None]
    on_lost: Callable[[LinkLostError], None]


class Link:
    def __init__(self, carrier: Carrier, early: bytes, terms: Terms, listener: LinkListener) -> None:
        self._carrier = carrier
        self._terms = terms
        self._listener = listener
        self._incoming = wire.Incoming(carrier.stdout.fileno(), self._check_silence, early)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._jobs: dict[int, Job[Any]] = {}
        self._open_commands: dict[int, list[tuple[tuple[str, ...], float]]] = {}
        self._ids = itertools.count()
        self._lock = threading.Lock()
        self._silent = self._closing = False
        self._said_before = carrier.stderr
        self._greeted, self._ended = threading.Event(), threading.Event()
        self._facts: dict[str, str] = {}
        self.loss: LinkLostError | None = None
        self.scratch: str | None = None

    def begin(self) -> None:
        threading.Thread(target=self._write, name="ktui link out", daemon=True).start()
        threading.Thread(target=self._listen, name="ktui link in", daemon=True).start()

    def fact(self, name: str) -> str:
        """The worker's `home` or `cwd`."""
        self._greeted.wait()
        if self.loss and not self._facts:
            raise self.loss
        return self._facts[name]

    def start(self, call: Call[Result], runtime: Runtime, timeout: float | None) -> Job[Result]:
        fields = {**flatten(runtime), "job": call.name, "params": call.params, "timeout": timeout}
        return self.request("start", fields, timeout, call.result_type)

    def request(
        self, kind: str, fields: Mapping[str, Any], timeout: float | None = None, result_type: Any = Any
    ) -> Job[Any]:
        job_id = next(self._ids)
        job: Job[Any] = Job(job_id, self._send, timeout, result_type)
        frame = self._encode({"type": kind, "id": job_id, **fields})
        with self._lock:
            if self.loss:
                _fail(job, self.loss)
            else:
                self._jobs[job_id] = job
                self._outbox.put(frame)
        return job

    def close(self) -> None:
        """Returns once the worker has ended its jobs, or has had its time to."""
        self._closing = True
        self._outbox.put(None)
        if not self._ended.wait(0 if self._silent else _FAREWELL_SECONDS):
            self._carrier.terminate()

    def _encode(self, message: wire.Frame) -> bytes:
        try:
            return wire.encode(message, self._terms.compress)
        except wire.WireError as error:
            raise InputError(f"That is too large to send to {self._terms.host}: {error}.") from error

    def _send(self, message: wire.Frame) -> None:
        if not self.loss:
            self._outbox.put(self._encode(message))

    def _write(self) -> None:
        beat = wire.encode({"type": "beat"})
        with contextlib.suppress(OSError), self._carrier.stdin as stdin:
            while True:
                try:
                    frame = self._outbox.get(timeout=wire.BEAT_SECONDS if self._terms.silence_limit else None)
                except queue.Empty:
                    frame = beat
                if frame is None:
                    return
                wire.write_all(stdin.fileno(), frame)

    def _listen(self) -> None:
        reason, orderly = "", False
        try:
            while (message := wire.read(self._incoming)) is not None:
                if orderly := message["type"] == "bye":
                    break
                self._take(message)
        except TimeoutError as error:
            reason = str(error)
        except (wire.WireError, OSError, LookupError, TypeError) as error:
            reason = f"something else wrote to it ({error})"
        self._end(reason, orderly)

    def _take(self, message: wire.Frame) -> None:
        if self._silent:
            self._silent = False
            self._listener.on_silence(False)
        if message["type"] == "hello":
            self._facts = message
            self._greeted.set()
        elif message["type"] in ("result", "failure"):
            if message.get("names_path") and self._terms.host != LOCAL:
                message["cause"] = f"{self._terms.host}:{message['cause']}"
            self._close_commands(message["id"])
            self._jobs.pop(message["id"]).deliver(message)
        elif message["type"] == "event" and message["event"][TYPE_KEY] in _COMMAND_EVENTS:
            self._note_command(message["id"], read_event(message))
        elif message["type"] == "event":
            self._jobs[message["id"]].deliver(message)

    def _note_command(self, job_id: int, event: Event) -> None:
        running = self._open_commands.setdefault(job_id, [])
        if isinstance(event, CommandStarted):
            running.append((event.argv, time.monotonic()))
            self._listener.on_command(event.argv, None, None)
        elif isinstance(event, CommandEnded):
            if same := [entry for entry in running if entry[0] == event.argv]:
                running.remove(same[-1])
            self._listener.on_command(event.argv, event.status, event.seconds)

    def _close_commands(self, job_id: int) -> None:
        """Those that a job never finished were killed with it."""
        for argv, started in self._open_commands.pop(job_id, ()):
            self._listener.on_command(argv, -signal.SIGKILL, time.monotonic() - started)

    def _check_silence(self, seconds: float) -> None:
        if self._terms.silence_limit is None:
            return
        if seconds >= self._terms.silence_limit:
            raise TimeoutError(f"nothing came for {seconds:g} s")
        if seconds >= _SUSPECT_SECONDS and not self._silent:
            self._silent = True
            self._listener.on_silence(True)

    def _end(self, reason: str, orderly: bool) -> None:
        self._outbox.put(None)
        loss = LinkLostError(self._explain(reason))
        with self._lock:
            self.loss, jobs, self._jobs = loss, self._jobs, {}
        self._greeted.set()
        if not self._closing:
            self._listener.on_lost(loss)
        for job_id, job in jobs.items():
            self._close_commands(job_id)
            _fail(job, loss)
        if orderly:
            # An ssh that stays is the ControlMaster of the user's other sessions, and is left to them.
            self._carrier.wait(0.1)
        else:
            self._carrier.terminate()
        self._carrier.stdout.close()
        self._ended.set()

    def _explain(self, reason: str) -> str:
        if self._closing:
            return f"The link to {self._terms.host} was closed."
        status = None if reason else self._carrier.wait(0.2)
        said = quote(self._carrier.last_words().removeprefix(self._said_before))
        if status and not said:
            reason = f"its process {describe_exit(status)}"
        return f"The link to {self._terms.host} dropped{reason and ': '}{reason}.{said}"


def _fail(job: Job[Any], loss: LinkLostError) -> None:
    job.deliver({"type": "failure", "kind": "lost", "cause": loss.cause})
