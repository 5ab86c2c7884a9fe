"""An object with all that a viewer needs at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ktui.model.binary import Function
from ktui.model.task import Task
from ktui.workbench.binary.files import BinaryFile, BinaryObject
from ktui.workbench.binary.sources import Sourced
from ktui.workbench.binary.structure import Structure
from ktui.workbench.binary.survey import KernelSummary, summarise

if TYPE_CHECKING:
    from ktui.model.kernel import Kernel


@dataclass(frozen=True)
class Opened:
    subject: BinaryObject
    structure: Structure
    functions: Sequence[Function]
    kernels: Mapping[Function, KernelSummary]
    problem: str
    built: "Kernel | None"
    """The Kernel pane's kernel, if this is its binary."""
    start: Sourced | None = None
    """The first function's listing, or its beginning, if that is at hand."""

    @classmethod
    def read(cls, file: BinaryFile, index: int | None, task: Task, built: "Kernel | None" = None) -> "Opened":
        index = file.usual(task) if index is None else min(index, len(file.members) - 1)
        subject = file.load(index, task)
        functions = subject.code.functions if subject.code else ()
        launch = (built.resources.threads, built.resources.shared_bytes) if built else (None, None)
        kernels = {
            function: summarise(subject, function, *launch) for function in functions if function.usage
        }
        return cls(subject, Structure(subject), functions, kernels, subject.problem, built)

    def first(self, name: str | None) -> Function | None:
        """The function of that name, else the one that is most likely wanted."""
        named = (f for wanted in (name, "main") for f in self.functions if f.name == wanted)
        likely = (f for f in self.functions if f.usage or not (self.kernels or f.name.startswith(".")))
        return (
            next(named, None) or next(likely, None) or max(self.functions, key=lambda f: f.size, default=None)
        )

    def function_at(self, address: int) -> Function | None:
        return next((f for f in self.functions if f.address <= address < f.address + f.size), None)

    def offset_at(self, address: int) -> int | None:
        section = self.subject.code and self.subject.code.elf.section_at(address)
        return section.offset + address - section.address if section and section.file_size else None
