"""The moments of a run at which further work can be done inside the script's process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ktui.worker.run.adapter.kernel import HostKernel
from ktui.worker.run.tensors.comparing import CheckedPair


class Hooks:
    """Hooks see real tensors. The script's time limit stands still in all but `launching`."""

    def source(self, kernel: HostKernel, source: str) -> str:
        """May change the generated source on its way to the compiler. Rows match those of `kernel.source`."""
        return source

    @contextmanager
    def launching(self, kernel: HostKernel, args: Sequence[Any]) -> Iterator[None]:
        """Surrounds each real launch by the script, unless it goes into a graph."""
        yield

    def checked(self, kernel: HostKernel, pair: CheckedPair) -> None:
        """It is called after each check of the kernel's output."""

    def release(self) -> bool:
        """Lets go of the tensors that it keeps, since the device is full. Returns whether there were any."""
        return False

    def script_ended(self) -> None:
        """It is called before any verdict is given, so it may still add kernels."""

    def finished(self) -> None:
        """It is called after the script has ended and its kernels are timed."""
