"""Keeps the inputs of several launches of a kernel, since its first is often a warm-up on zeros."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import torch

from ktui.worker.run.adapter.kernel import HostKernel
from ktui.worker.run.tensors.snapshots import snapshot

LAUNCH_LIMIT = 8
_SAMPLES = 4096


class VariedInputs:
    def __init__(self) -> None:
        self.incomplete: set[HostKernel] = set()
        """The kernels that were launched on more inputs than are kept."""
        self._later: dict[HostKernel, dict[Hashable, list[Any] | None]] = defaultdict(dict)

    def note(self, kernel: HostKernel, args: Sequence[Any], problem: Hashable) -> None:
        """Must come before the launch, which may update its arguments."""
        kept = self._later[kernel]
        pairs = zip(args, kernel.passed_parameters, strict=False)
        key = problem, *(_sample(arg) for arg, one in pairs if one.read and torch.is_tensor(arg))
        if not kept:
            # The kernel keeps those of its first launch itself.
            kept[key] = None
        elif key not in kept:
            if len(kept) < LAUNCH_LIMIT and (inputs := snapshot(args, kernel.updated)) is not None:
                kept[key] = inputs
            else:
                self.incomplete.add(kernel)

    def of(self, kernel: HostKernel) -> list[list[Any]]:
        """Returns the arguments of the first launch, and of later ones that had other inputs."""
        return [inputs for inputs in (kernel.inputs, *self._later[kernel].values()) if inputs is not None]

    def release(self) -> bool:
        holding = {kernel for kernel, kept in self._later.items() if any(kept.values())}
        for kernel in holding:
            self._later[kernel] = dict.fromkeys(self._later[kernel])
        self.incomplete |= holding
        return bool(holding)


def _sample(tensor: Any) -> bytes:
    """Neither its address nor torch's count of its changes shows every refill of a buffer."""
    flat = tensor.detach().reshape(-1)
    sample = flat[:: (flat.numel() // _SAMPLES) | 1].clone(memory_format=torch.contiguous_format)
    return bytes(sample.cpu().view(torch.uint8).numpy())
