"""The questions that a language's simulator answers about one launch."""

from abc import ABC, abstractmethod

from ktui.model.simulation import Bisection, Layouts, Recording


class Inspector(ABC):
    """Each method leaves the launch's tensors as they were, and may raise `CannotRunError`."""

    @abstractmethod
    def bisect(self) -> Bisection:
        """Finds the first pass after which the kernel computes something else, or has a new fault."""

    @abstractmethod
    def layouts(self, with_maps: bool) -> Layouts:
        """Returns a few blocks' memory accesses and, `with_maps`, where each tile's elements are kept."""

    @abstractmethod
    def record(self, block: tuple[int, ...], element: tuple[str, tuple[int, ...]] | None) -> Recording:
        """Runs one block step by step: the one that wrote the output's `element`, if that is given."""
