"""Listing a vendor's devices."""

from abc import ABC, abstractmethod

from ktui.hosts.host import Host
from ktui.model.device import Device
from ktui.vendors.vendor import Feature


class Devices(Feature, ABC):
    module = "devices"
    description = "list devices"

    @abstractmethod
    def read(self, host: Host) -> list[Device]:
        """A fresh reading of each device. Raises `UnavailableError` if the host has no tool to ask."""
