"""An object with all that a viewer needs at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ktui.model.binary import Function
from ktui.model.task import Task
from ktui.workbench.binary.files import BinaryFile, BinaryObject
from ktui.workbench.binary.launches import Trial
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
    trial: Trial = field(default_factory=Trial)

    @classmethod
    def read(cls, file: BinaryFile, index: int | None, task: Task, built: "Kernel | None" = None) -> "Opened":
        index = file.usual(task) if index is None else min(index, len(file.members) - 1)
        subject = file.load(index, task)
        functions = subject.code.functions if subject.code else ()
        kernels = {f: summarise(subject, f, _trial(f, built)) for f in functions if f.usage}
        return cls(subject, Structure(subject), functions, kernels, subject.problem, built)

    def with_trial(self, trial: Trial) -> "Opened":
        """What `trial` leaves out is as it was launched, if that is known."""
        given = {name: value for name, value in vars(trial).items() if value is not None}
        kernels = {
            f: summarise(self.subject, f, replace(_trial(f, self.built), **given)) for f in self.kernels
        }
        return replace(self, kernels=kernels, trial=trial)

    def first(self, name: str | None) -> Function | None:
        """The function of that name, else the one that is most likely wanted."""
        named = (
            f
            for wanted in (name, *(self.built.symbols[:1] if self.built else ()), "main")
            for f in self.functions
            if f.name == wanted
        )
        likely = (f for f in self.functions if f.usage or not (self.kernels or f.name.startswith(".")))
        return (
            next(named, None) or next(likely, None) or max(self.functions, key=lambda f: f.size, default=None)
        )

    def function_at(self, address: int) -> Function | None:
        return next((f for f in self.functions if f.address <= address < f.address + f.size), None)

    def offset_at(self, address: int) -> int | None:
        section = self.subject.code and self.subject.code.elf.section_at(address)
        return section.offset + address - section.address if section and section.file_size else None


def _trial(function: Function, built: "Kernel | None") -> Trial:
    """A built kernel's shared memory includes the binary's own."""
    if built is None or (built.symbols and function.name not in built.symbols):
        return Trial()
    shared, fixed = built.resources.shared_bytes, function.usage.lds_bytes if function.usage else None
    return Trial(built.resources.threads, None if shared is None else max(0, shared - (fixed or 0)))
