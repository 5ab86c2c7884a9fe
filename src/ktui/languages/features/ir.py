"""Reading what a language's compiler prints."""

from ktui.languages.features.feature import LanguageFeature
from ktui.model.kernel import Failure, Kernel, TileOperation
from ktui.model.passes import Link, Snapshot
from ktui.model.run_events import LIBRARY_LINE, Printout
from ktui.model.simulation import LayoutConflict


class IrReader:
    """It reads the printouts of one kernel. This base knows only what the compiler itself recorded."""

    def link(self, printout: Printout) -> Snapshot:
        """Ties the rows of a printout to lines of the script."""
        links = tuple(Link(row, line) for row, line in sorted(printout.lines) if line != LIBRARY_LINE)
        return Snapshot(printout.text, links, printout.syntax)

    def operations(self, kernel: Kernel, runtime: str) -> tuple[TileOperation, ...]:
        """Returns those of a lowered kernel, each with the hardware path that its passes show it to take."""
        return kernel.operations

    def explain(self, kernel: Kernel, failure: Failure) -> Failure:
        """May add a cause or a line that the compiler did not give."""
        return failure


class Ir(LanguageFeature):
    module = "ir"

    declaration = r"\s*(\w+)\s*[:=]"
    """A pattern for a line of a script that declares a buffer. Its group is the name."""
    attributes = ""
    """A pattern for the rows of IR in which builds for two targets differ from the start."""

    def reader(self, kernel: Kernel) -> IrReader:
        """`kernel` is as it was captured, with its operations and no passes."""
        return IrReader()

    def layout_conflict(self, kernel: Kernel) -> LayoutConflict | None:
        """Returns the two layouts that the kernel's error is about, if it is about any."""
        return None
