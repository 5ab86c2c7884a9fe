"""Runs a custom op's own code for the device, though its tensors are on the CPU or have no values.

Left to itself, torch would run the op's fake for tensors without values, and no kernel would be built.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ktui.worker.run.patching import wrap

# In the order in which torch prefers them.
_DEVICE_KEYS = ("CUDA", "PrivateUse1", "CompositeExplicitAutograd")
_TORCHS_OWN = ("aten", "prims")


class CustomOps(TorchDispatchMode):  # type: ignore[misc]
    """As a dispatch mode it acts below autograd, where torch would choose by the tensors' device."""

    def __init__(self) -> None:
        super().__init__()
        self._bodies: dict[str, dict[str, Callable[..., Any]]] = {}
        """By the op's name with its overload, and then by dispatch key."""
        self._ops: set[str] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise its first use would import torch's compiler, which takes seconds."""
        return False

    def install(self) -> None:
        wrap(torch.library.Library, "impl", self._register)

    def knows(self, func: Any) -> bool:
        packet = getattr(func, "overloadpacket", func)
        return isinstance(packet, torch._ops.OpOverloadPacket) and packet._qualified_op_name in self._ops

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        bodies = self._bodies.get(func.name(), {})
        body = next((bodies[key] for key in _DEVICE_KEYS if key in bodies), func)
        return body(*args, **(kwargs or {}))

    def _register(
        self, original: Any, library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any
    ) -> Any:
        key = dispatch_key or library.dispatch_key
        if key in _DEVICE_KEYS and library.ns not in _TORCHS_OWN and not options.get("with_keyset"):
            name = op_name if isinstance(op_name, str) else op_name.name()
            name = f"{library.ns}::{name.rpartition('::')[2].removesuffix('.default')}"
            self._bodies.setdefault(name, {})[key] = fn
            self._ops.add(name.partition(".")[0])
        return original(library, op_name, fn, dispatch_key, **options)
