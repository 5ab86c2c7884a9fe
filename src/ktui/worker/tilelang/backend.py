"""What a script run needs from a vendor on the host. An adapter's `onhost` package may subclass this."""

import importlib
from typing import Any

from ktui.worker.core.context import JobContext, resolve
from ktui.worker.run.patching import wrap

# More than a context and its libraries take.
_FOREIGN_BYTES = 2 * 2**30


class CompilerMissingError(Exception):
    pass


class Backend:
    """Builds with the compiler that TileLang itself would use."""

    context: JobContext

    def __init__(
        self,
        kind: str,
        compiler: str = "",
        missing: str = "",
        suffix: str = ".bin",
        torch_device: str = "cuda",
        finder: str = "",
        program: str = "",
        is_named: bool = False,
    ) -> None:
        """`program` is the compiler that ktui found, and `is_named` says that the user's config names it."""
        self._finder, self._program, self._is_named = finder, program, is_named
        self.kind = kind
        self.compiler = compiler
        self.missing = missing
        """Why this host cannot build a binary, if it cannot."""
        self.suffix = suffix
        self.torch_device = torch_device

    @property
    def callback(self) -> str:
        """The global function through which TileLang compiles generated source."""
        return f"tilelang_callback_{self.kind}_compile"

    def build(self, source: str, target: Any, config: dict[str, Any], default: Any) -> dict[str, Any]:
        """A record of `data`, `suffix` and `compiler`, and maybe `listings`, `registers`, `spill_bytes`
        and `warnings`, each of which is a message and a row of the source.

        `default()` runs TileLang's own compiler on the source.
        """
        if self._is_named or not self._tilelang_finds_one():
            if self.missing:
                raise CompilerMissingError(self.missing)
            module, _, name = self._finder.partition(":")
            wrap(importlib.import_module(module), name, lambda _: self._program, also_in="tilelang")
        return {"data": bytes(default()), "suffix": self.suffix, "compiler": self.compiler}

    def _tilelang_finds_one(self) -> bool:
        """That is the one that `python` would run, so it comes before any that ktui only found."""
        try:
            return bool(self._finder and resolve(self._finder)())
        except RuntimeError:
            return False

    def make_room_for_prints(self) -> None:
        """Enlarges the buffer that holds a launch's printed lines."""

    def device_is_shared(self) -> bool:
        import torch

        device = getattr(torch, self.torch_device)
        free, total = device.mem_get_info()
        return bool(total - free - device.memory_reserved() > _FOREIGN_BYTES)
