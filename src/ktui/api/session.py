"""What a `Workbench` shares with the results that it hands out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.task import ProgressListener, Task
from ktui.workbench.bench import Bench

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Session:
    bench: Bench
    on_progress: ProgressListener | None = None

    @contextmanager
    def task(self) -> Iterator[Task]:
        """Ctrl-C, or a notebook's stop button, also stops the work on the host."""
        task = Task(self.on_progress)
        try:
            yield task
        except BaseException:
            task.cancel()
            raise

    def locate(self, path: AnyPath) -> Location:
        if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path) or not os.fspath(path):
            raise InputError(f"{path!r} is not a path.", "Give PATH or HOST:PATH.")
        return self.bench.locate(os.fspath(path))
