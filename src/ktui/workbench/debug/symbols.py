"""What an assembly file lends the debugger."""

from typing import TYPE_CHECKING

from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.files.watching import take_stamps

if TYPE_CHECKING:
    from ktui.workbench.assembly import AssemblyFile


class Symbols:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._file: AssemblyFile | None = None

    @property
    def kernels(self) -> tuple[str, ...]:
        return tuple(self._file.program.kernels) if self._file else ()

    def resolve(self, text: str) -> str:
        return self._file.program.resolve(text) if self._file else text

    def follow(self, location: Location | None, task: Task | None = None) -> None:
        """Reads the file unless it is as it was. One that cannot be read has no symbols."""
        file = self._file
        if location is None:
            self._file = None
        elif not (
            file
            and file.location == location
            and take_stamps(self._bench, location.host, list(file.stamps)) == file.stamps
        ):
            from ktui.workbench.assembly import open_assembly

            try:
                self._file = open_assembly(self._bench, location, task=task)
            except InputError:
                self._file = None
