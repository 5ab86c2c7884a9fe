"""Device-side printing in a vendor's own format."""

from abc import ABC, abstractmethod
from typing import ClassVar

from ktui.analysis.correctness.prints import LineReader, PrintCollector
from ktui.vendors.vendor import Feature


class PrintFormat(Feature, ABC):
    module = "prints"
    description = "read printed tensors"

    marker: ClassVar[str]
    """A pattern that finds a line of this format in a log."""

    @abstractmethod
    def reader(self, collector: PrintCollector) -> LineReader:
        """Returns the reader for one log. It is offered each line that is in no language's format."""
