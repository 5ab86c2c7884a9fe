"""One process of a sweep on a host. It asks, and ktui answers."""

import queue
import threading
from collections.abc import Callable
from typing import Any

from ktui.model.errors import JobCrashedError, JobTimeoutError, SubjectError
from ktui.model.kernel import Build, Failure
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.kernel import ExtensionSpec, build_script

Question = dict[str, Any]


def failure_error(subject: str, failure: Failure, next_step: str = "") -> SubjectError:
    where = f" at line {failure.line}" if failure.line else ""
    return SubjectError(f"{subject}{where}: {failure.message}", next_step)


class Session:
    def __init__(self, bench: Bench, script: Script, extension: ExtensionSpec, run: bool, task: Task) -> None:
        self.build = Build(script)
        """As far as the script has come."""
        self._questions: queue.SimpleQueue[Question | Exception] = queue.SimpleQueue()
        self._send: Callable[[Any], None] = lambda _: None
        self._task = Task()

        def work() -> None:
            try:
                with task.stopping_with(self._task.cancel):
                    build = build_script(
                        bench,
                        script,
                        run=run,
                        task=self._task,
                        on_update=lambda build: setattr(self, "build", build),
                        extensions=[extension],
                        on_event=lambda event, fields: (
                            self._questions.put(fields) if event == "sweep" else None
                        ),
                        on_job=lambda job: setattr(self, "_send", job.send),
                        passes=False,
                        binaries=False,
                        timing=False,
                        drops_wrong_configs=False,
                    )
                self._questions.put(
                    JobCrashedError(build.error.message if build.error else "The process ended.")
                )
            except Exception as error:
                self._questions.put(error)

        threading.Thread(target=work, name="ktui sweep session", daemon=True).start()

    def question(self, seconds: float | None = None) -> Question:
        """Raises what ended the process. After `seconds` of silence, kills it."""
        try:
            asked = self._questions.get(timeout=seconds)
        except queue.Empty:
            self.close()
            raise JobTimeoutError(f"Killed after {seconds:.3g} s.") from None
        if isinstance(asked, Exception):
            raise asked
        return asked

    def answer(self, value: Any = None) -> None:
        self._send(value)

    def close(self) -> None:
        self._task.cancel()
