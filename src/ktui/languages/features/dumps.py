"""Reading the IR that a language's compiler left on disk."""

from collections.abc import Callable
from pathlib import Path

from ktui.languages.features.feature import LanguageFeature
from ktui.model.kernel import Kernel
from ktui.model.location import Location
from ktui.model.passes import DumpRun, Step
from ktui.model.probe import Probe
from ktui.model.task import Task


class Dumps(LanguageFeature):
    """This base recognises nothing."""

    module = "dumps"

    how_to_dump = ""
    """A sentence that tells the user how to get a dump."""
    file_names: tuple[str, ...] = ()
    """What is looked for, in words."""

    def recognises(self, probe: Probe) -> bool:
        """Returns whether a folder is a dump, or a file is part of one."""
        return False

    def folder_of(self, file: Probe) -> str | None:
        """Returns the folder of the compilation that left a file, where that is not the file's own."""
        return None

    def runs(self, folder: Probe, host: str) -> list[DumpRun]:
        """Returns the compilations below a folder, the newest first."""
        return []

    def runs_in(self, file: Probe, host: str, fetch: Callable[[], Path]) -> list[DumpRun]:
        """Returns the compilations in a file that is a dump by itself. `fetch` brings it to this machine."""
        return []

    def read(self, run: DumpRun, folder: Path, task: Task) -> Kernel:
        """`folder` is on this machine, and holds the run's files."""
        raise NotImplementedError

    def is_record_of(self, location: Location, step: Step) -> bool:
        """Returns whether this is one of the files that a pass left."""
        return False
