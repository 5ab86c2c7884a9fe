"""One running worker, and the jobs that share its stdio."""

import contextlib
import dataclasses
import itertools
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ktui.hosts.job import Job, Runtime
from ktui.model.errors import UnavailableError
from ktui.worker import wire
from ktui.worker.supervisor import READY


class Link:
    def __init__(self, argv: Sequence[str], payload: bytes, on_command: Callable[..., None]) -> None:
        self._on_command = on_command
        self._jobs: dict[int, Job] = {}
        self._ids = itertools.count()
        self._sending = threading.Lock()
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the link)
        self._process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._stderr, start_new_session=True
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self.alive = True
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(payload)
            self._requests.flush()
        if self._replies.read(len(READY)) != READY:
            raise UnavailableError(self._why_lost())
        threading.Thread(target=self._listen, daemon=True).start()

    def start(self, name: str, params: Mapping[str, Any], runtime: Runtime, timeout: float | None) -> Job:
        job_id = next(self._ids)
        job = self._jobs[job_id] = Job(job_id, self._send, timeout)
        request = {"type": "start", "id": job_id, "job": name, "params": dict(params), "timeout": timeout}
        self._send({**request, **dataclasses.asdict(runtime)})
        if not self.alive:
            job.deliver({"type": "failure", "kind": "unavailable", "cause": self._why_lost()})
        return job

    def close(self) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._requests.close()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def _send(self, message: wire.Message) -> None:
        with self._sending, contextlib.suppress(OSError, ValueError):
            wire.write(self._requests, message)

    def _listen(self) -> None:
        with contextlib.suppress(wire.WireError), self._replies:
            while (message := wire.read(self._replies)) is not None:
                if message["type"] != "event":
                    self._jobs.pop(message["id"]).deliver(message)
                elif message["event"] == "command":
                    self._on_command(**message["fields"])
                else:
                    self._jobs[message["id"]].deliver(message)
        self.alive = False
        for job in list(self._jobs.values()):
            job.deliver({"type": "failure", "kind": "unavailable", "cause": self._why_lost()})

    def _why_lost(self) -> str:
        self._stderr.seek(0)
        return f"The worker stopped. {self._stderr.read()[-2000:].decode(errors='replace')}".strip()
