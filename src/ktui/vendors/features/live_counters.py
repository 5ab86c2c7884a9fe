"""Making sense of the counters that a run reads in the script's own process."""

from abc import ABC, abstractmethod

from ktui.model.kernel import Kernel
from ktui.model.report import Launch
from ktui.model.speed import Readings
from ktui.vendors.vendor import Feature


class LiveCounters(Feature, ABC):
    """A vendor needs it if its backend's `Instruments` can count."""

    module = "live_counters"
    description = "read counters while a script runs"

    method: str
    """What collected them, for `Report.method`."""

    @abstractmethod
    def launch(self, readings: Readings, kernel: Kernel) -> Launch:
        """Returns it with its metrics as details."""
