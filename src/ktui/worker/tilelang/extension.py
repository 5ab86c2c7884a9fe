"""Hooks for work that has to happen inside the script's process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ktui.worker.run.comparing import Comparison
    from ktui.worker.tilelang.kernel import CapturedKernel
    from ktui.worker.tilelang.run import ScriptRun


class Extension:
    """Made with the run and the `params` of its `ExtensionSpec`, after TileLang is imported.

    Hooks see real tensors, and the script's time limit stands still meanwhile. Whatever a hook puts in
    `kernel.extras` reaches the caller as `Kernel.extras`; `run.context.emit` streams events of its own.
    """

    instruments = False
    """Whether it changes kernels, which makes their figures `instrumented`."""

    def __init__(self, run: "ScriptRun") -> None:
        self.run = run

    def captured(self, kernel: "CapturedKernel") -> None:
        """Before lowering. May replace `kernel.func` and change `kernel.pass_configs`."""

    def source(self, kernel: "CapturedKernel", source: str) -> str:
        """The generated source on its way to the compiler. Rows match those of `kernel.source`."""
        return source

    @contextmanager
    def launching(self, kernel: "CapturedKernel", args: Sequence[Any]) -> Iterator[None]:
        """Around each real launch by the script, unless it goes into a graph."""
        yield

    def checked(self, kernel: "CapturedKernel", comparison: "Comparison") -> None:
        """After a check of the kernel's output."""

    def release(self) -> bool:
        """Lets go of the tensors that it keeps, since the device is full. Says whether there were any."""
        return False

    def finished(self) -> None:
        """After the script has ended and its kernels are timed. They are in `run.kernels`."""
