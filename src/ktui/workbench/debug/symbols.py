"""What an assembly file lends the debugger."""

from dataclasses import dataclass

from ktui.model.location import Location
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.debug.watches import Resolver


@dataclass(frozen=True)
class Symbols:
    resolve: Resolver = str
    kernels: tuple[str, ...] = ()


def read_symbols(bench: Bench, location: Location | None, task: Task | None = None) -> Symbols:
    return Symbols()
