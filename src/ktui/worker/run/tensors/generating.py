"""Makes up arguments for a kernel that its script never launches."""

from typing import Any

import torch

from ktui.worker.run.adapter.kernel import HostKernel
from ktui.worker.run.tensors.snapshots import poison

# Large enough that no two operations agree by chance, and small enough that a long sum of products fits.
_LARGEST_INTEGER = 1000


def has_fixed_sizes(kernel: HostKernel) -> bool:
    return all(parameter.fixed_shape is not None for parameter in kernel.passed_parameters)


def generated_arguments(kernel: HostKernel, device: str) -> list[Any]:
    """The same for every run. Outputs are poisoned, and sums that are added to atomically start at zero."""
    random = torch.Generator().manual_seed(0)
    limits = kernel.index_limits()
    arguments = []
    for parameter in kernel.passed_parameters:
        shape, dtype = list(parameter.fixed_shape or ()), kernel.torch_dtype(parameter)
        if parameter.summed:
            values = torch.zeros(shape)
        elif dtype.is_floating_point:
            values = torch.randn(shape, generator=random)
        elif dtype == torch.bool:
            values = torch.rand(shape, generator=random) < 0.5
        elif parameter.name in limits:
            values = _indices(shape, limits[parameter.name], random)
        else:
            values = _integers(shape, dtype, random)
        tensor = values.to(dtype).to(device)
        arguments.append(poison(tensor) if parameter.output and not parameter.read else tensor)
    return arguments


def _integers(shape: list[int], dtype: Any, random: Any) -> Any:
    """None is zero, which a kernel may divide by."""
    limits = torch.iinfo(dtype)
    sizes = torch.randint(1, min(limits.max, _LARGEST_INTEGER) + 1, shape, generator=random)
    return torch.where(torch.rand(shape, generator=random) < 0.5, -sizes, sizes) if limits.min else sizes


def _indices(shape: list[int], limit: int, random: Any) -> Any:
    """Distinct where there are enough places, since a repeated index would make a scatter race."""
    count = torch.Size(shape).numel()
    return (torch.randperm(max(count, limit), generator=random)[:count] % limit).reshape(shape)
