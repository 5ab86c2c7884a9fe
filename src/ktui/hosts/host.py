"""A machine that runs jobs. Every method blocks, and may be called from any thread."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ktui.config import Config
from ktui.hosts.command_log import CommandLog
from ktui.hosts.job import EventListener, Job, Runtime
from ktui.hosts.link import Link
from ktui.hosts.payload import pack
from ktui.model.errors import UnavailableError
from ktui.model.location import LOCAL
from ktui.model.task import Task
from ktui.model.tools import Completed
from ktui.worker.bootstrap import LOADER

_PLAIN = Runtime()


@dataclass(frozen=True)
class Interpreter:
    path: str
    origin: str


@dataclass(frozen=True)
class FileContent:
    data: bytes
    stamp: str | None


class Host:
    def __init__(self, name: str, config: Config, log: CommandLog, packages: tuple[str, ...] = ()) -> None:
        self.name = name
        self.config = config
        self.log = log
        self._packages = packages
        self._link: Link | None = None
        self._connecting = threading.Lock()
        self._interpreters: dict[str, Interpreter] = {}

    @property
    def is_local(self) -> bool:
        """Whether its files are this machine's."""
        return self.name == LOCAL

    @property
    def tool_paths(self) -> Mapping[str, str]:
        """The paths that the user configured for this host's tools."""
        return self.config.tools

    @property
    def device(self) -> str | None:
        return self.config.device

    def absolute(self, path: str, task: Task | None = None) -> str:
        return os.path.abspath(os.path.expanduser(path))

    def scratch(self, task: Task | None = None) -> str:
        if not hasattr(self, "_scratch"):
            import tempfile

            self._scratch = tempfile.TemporaryDirectory(prefix="ktui-scratch-")
        return self._scratch.name

    def fetch_files(self, folder: str, relative_paths: Sequence[str], task: Task | None = None) -> Path:
        return Path(os.path.expanduser(folder))

    def start(
        self, job: str, params: Mapping[str, Any], *, runtime: Runtime = _PLAIN, timeout: float | None = None
    ) -> Job:
        return self._connected().start(job, params, runtime, timeout)

    def call(
        self,
        job: str,
        params: Mapping[str, Any],
        *,
        task: Task | None = None,
        on_event: EventListener | None = None,
        runtime: Runtime = _PLAIN,
        timeout: float | None = None,
    ) -> Any:
        """Runs `"module:function"` there and returns its result. What it prints comes as `output` events."""
        task = task or Task()
        running = self.start(job, params, runtime=runtime, timeout=timeout)
        try:
            with task.stopping_with(running.cancel):
                for event, fields in running.events():
                    task.check()
                    if event == "progress":
                        task.report(**fields)
                    elif on_event:
                        on_event(event, fields)
        except BaseException:
            running.cancel()
            raise
        return running.result

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float | None = 60,
        task: Task | None = None,
        on_output: Callable[[str], None] | None = None,
        quiet: bool = False,
    ) -> Completed:
        """Runs a program. With `on_output`, its output streams there instead of being returned."""
        params = {"argv": list(argv), "cwd": cwd, "env": env and dict(env), "stdin": stdin, "quiet": quiet}
        done = self.call(
            "ktui.worker.commands:run",
            {**params, "stream": on_output is not None},
            task=task,
            timeout=timeout,
            on_event=lambda _, fields: on_output(fields["text"]) if on_output else None,
        )
        return Completed(tuple(argv), **done)

    def interpreter(self, near: str = ".", chosen: str | None = None) -> Interpreter:
        """The Python that has TileLang, for a script in the folder `near`."""
        if path := chosen or self.config.python:
            return Interpreter(path, "--python" if chosen else "the config")
        if near not in self._interpreters:
            found = self.call("ktui.worker.interpreters:find", {"near": near})
            self._interpreters[near] = Interpreter(**found)
        return self._interpreters[near]

    def fetch(self, path: str, task: Task | None = None) -> Path:
        """A file of the host as a file on this machine."""
        return Path(os.path.expanduser(path))

    def read(self, path: str) -> FileContent:
        return FileContent(**self.call("ktui.worker.files:read", {"path": path}))

    def write(self, path: str, data: bytes, expected_stamp: str | None) -> str:
        """Replaces the file only if it is as it was read; `None` expects no file. Returns its new stamp."""
        params = {"path": path, "data": data, "expected_stamp": expected_stamp}
        return str(self.call("ktui.worker.files:write", params))

    def stamps(self, paths: Sequence[str]) -> list[str | None]:
        return list(self.call("ktui.worker.files:stamps", {"paths": list(paths)}))

    def close(self) -> None:
        if self._link:
            self._link.close()

    def _connected(self) -> Link:
        with self._connecting:
            if self._link is None or not self._link.alive:
                if not self.is_local:
                    raise UnavailableError(f"Cannot reach the host {self.name}.")
                argv = [sys.executable, "-c", LOADER, "ktui.worker.supervisor"]
                self._link = Link(argv, pack(self._packages), functools.partial(self.log.record, self.name))
            return self._link
