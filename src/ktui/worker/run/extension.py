"""The base of work that a caller adds to a run."""

from typing import Generic, TypeVar

from ktui.model.request import ExtensionSpec
from ktui.worker.run.adapter.hooks import Hooks
from ktui.worker.run.script_run import ScriptRun

Spec = TypeVar("Spec", bound=ExtensionSpec)


class Extension(Hooks, Generic[Spec]):
    """It is made before the script starts, and reports with `run.context.emit`."""

    def __init__(self, run: ScriptRun, spec: Spec) -> None:
        self.run = run
        self.spec = spec
