"""Laying out a kernel's instructions in program order, with no trace."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path

from ktui.hosts.host import Host
from ktui.model.probe import Probe
from ktui.model.task import Task
from ktui.model.timeline import Timeline
from ktui.vendors.vendor import Feature


class StaticOrder(Feature, ABC):
    module = "static_order"
    description = "lay out instructions in program order"

    @abstractmethod
    def kernels(
        self, file: Probe, copy: Path, host: Host, include: Callable[[str], str | None], task: Task
    ) -> Mapping[str, Callable[[], Timeline]]:
        """Returns, by name, what lays out each kernel of a file. It is empty if the file is not the vendor's.

        `copy` is the file on this machine, and `include` reads another from its host.
        """
