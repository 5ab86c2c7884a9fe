"""Checking a running kernel for bad memory accesses and races."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from ktui.model.tools import ToolSpec
from ktui.vendors.vendor import Feature


@dataclass(frozen=True)
class Site:
    function: str
    line: int
    """It counts from 1."""
    file: str
    """It has no folder."""


@dataclass(frozen=True)
class Complaint:
    """One report, as the tool made it."""

    severity: Literal["error", "warning"]
    title: str
    sites: tuple[Site, ...]
    """The access and then its callers or, for a race, the other access."""
    count: int
    text: str
    is_race: bool = False


class Sanitizer(Feature, ABC):
    module = "sanitizer"
    description = "run a sanitizer"

    tool: ClassVar[ToolSpec]
    checks: ClassVar[tuple[str, ...]]
    """Each needs a run of its own."""
    environment: ClassVar[Mapping[str, str]] = {}

    @abstractmethod
    def arguments(self, check: str, symbols: Sequence[str], log: str) -> list[str]:
        """Between the tool and the program."""

    @abstractmethod
    def read(self, log: str) -> list[Complaint]:
        """Raises `UnavailableError` if the log says that nothing was checked."""
