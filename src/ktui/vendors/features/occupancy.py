"""Estimating how much of a compute unit a kernel can fill."""

from abc import ABC, abstractmethod

from ktui.model.occupancy import Residency
from ktui.vendors.vendor import Feature


class Occupancy(Feature, ABC):
    module = "occupancy"
    description = "estimate occupancy"

    @abstractmethod
    def estimate(self, target: str, threads: int, registers: int, shared_bytes: int) -> Residency | None:
        """`registers` is per thread, the others per block. `None` if the target's limits are unknown."""


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step
