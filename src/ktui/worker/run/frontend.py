"""The half of a language adapter that lives inside the script's process."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from ktui.model.request import TargetSpec
from ktui.worker.run.script_run import ScriptRun


class Frontend(ABC):
    """An adapter's `onhost/frontend.py` names a subclass as `FRONTEND`.

    That module is imported once, in a process that forks a runner for each run. It should import all that a
    run needs, and must start neither a thread nor a device's driver.
    """

    @property
    @abstractmethod
    def version(self) -> str:
        """The version of the language on this host."""

    @abstractmethod
    def install(self, run: ScriptRun) -> None:
        """Hooks the language, just before the script starts. Nothing is ever unhooked.

        Where the language would compile, the hook makes a `HostKernel` and calls `run.add`. Where it would
        launch, the hook calls `run.launches`. A language that compiles inside a launch does both there.
        """

    def warm_up(self, target: TargetSpec, is_interrupted: Callable[[], bool]) -> None:
        """May fill the language's caches while the user is still typing. Any exception only ends it."""
