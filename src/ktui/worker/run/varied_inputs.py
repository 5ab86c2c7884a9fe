"""Keeps the inputs of several launches of a kernel, since its first is often a warm-up on zeros."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import torch

from ktui.worker.run.adapter.kernel import HostKernel
from ktui.worker.run.provenance.origins import memory_of
from ktui.worker.run.tensors.snapshots import snapshot

LAUNCH_LIMIT = 8
_SERIAL = "_ktui_serial"
_serials = itertools.count()


class VariedInputs:
    def __init__(self) -> None:
        self.problems: dict[HostKernel, set[Hashable]] = defaultdict(set)
        """The shapes and scalars of all of each kernel's real launches."""
        self._later: dict[HostKernel, dict[Hashable, list[Any] | None]] = defaultdict(dict)

    def note(self, kernel: HostKernel, args: Sequence[Any], problem: Hashable) -> None:
        """Must come before the launch, which may update its arguments."""
        self.problems[kernel].add(problem)
        kept = self._later[kernel]
        pairs = zip(args, kernel.passed_parameters, strict=False)
        key = problem, *(_identity(arg) for arg, one in pairs if one.read and torch.is_tensor(arg))
        if key not in kept and len(kept) < LAUNCH_LIMIT:
            # The kernel keeps those of its first launch itself.
            kept[key] = snapshot(args, kernel.updated) if kept else None

    def of(self, kernel: HostKernel) -> list[list[Any]]:
        """Returns the arguments of the first launch, and of later ones that had other inputs."""
        return [inputs for inputs in (kernel.inputs, *self._later[kernel].values()) if inputs is not None]

    def release(self) -> bool:
        had_any = any(any(kept.values()) for kept in self._later.values())
        for kept in self._later.values():
            kept.update(dict.fromkeys(kept))
        return had_any


def _identity(tensor: Any) -> Hashable:
    """An address would not do, since the allocator hands it out again."""
    memory = memory_of(tensor)
    if not hasattr(memory, _SERIAL):
        setattr(memory, _SERIAL, next(_serials))
    changes = 0 if tensor.is_inference() else tensor._version
    return getattr(memory, _SERIAL), tensor.storage_offset(), changes
