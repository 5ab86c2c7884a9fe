"""Makes up arguments for a kernel that its script never launches."""

from typing import Any

import tilelang
import torch
from tilelang import tvm

from ktui.worker.run.snapshots import poison
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.tiles import op_name

tirx = tvm.tirx

# Large enough that no two operations agree by chance, and small enough that a long sum of products fits.
_LARGEST_INTEGER = 1000


def has_fixed_sizes(kernel: CapturedKernel) -> bool:
    shapes = [parameter["shape"] for parameter in kernel.passed_parameters]
    return all(shape is not None and all(isinstance(size, int) for size in shape) for shape in shapes)


def generated_arguments(kernel: CapturedKernel, device: str) -> list[Any]:
    """The same for every run. Outputs are poisoned, and sums that are added to atomically start at zero."""
    random = torch.Generator().manual_seed(0)
    limits = _index_limits(kernel)
    arguments = []
    for parameter in kernel.passed_parameters:
        shape, dtype = parameter["shape"], tilelang.language.dtype(parameter["dtype"]).as_torch()
        if parameter["summed"]:
            values = torch.zeros(shape)
        elif dtype.is_floating_point:
            values = torch.randn(shape, generator=random)
        elif dtype == torch.bool:
            values = torch.rand(shape, generator=random) < 0.5
        elif parameter["name"] in limits:
            values = _indices(shape, limits[parameter["name"]], random)
        else:
            values = _integers(shape, dtype, random)
        tensor = values.to(dtype).to(device)
        arguments.append(poison(tensor) if parameter["output"] and not parameter["read"] else tensor)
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


def _index_limits(kernel: CapturedKernel) -> dict[str, int]:
    """The parameters whose values reach an index or a loop's length, each with a bound that is safe there."""
    func = kernel.func
    flows: list[tuple[Any, set[Any]]] = []
    limits: dict[Any, int] = {}
    sizes = [size for parameter in kernel.tiles["parameters"] for size in parameter["shape"] or ()]
    shortest = min((size for size in sizes if isinstance(size, int) and size > 1), default=1)

    def use(expression: Any, limit: int) -> None:
        for source in _sources(expression):
            limits[source] = min(limit, limits.get(source, limit))

    def note(node: Any) -> None:
        if isinstance(node, tirx.BufferLoad | tirx.BufferStore):
            for index, size in zip(node.indices, node.buffer.shape, strict=False):
                is_whole_index = isinstance(index, tirx.BufferLoad) and isinstance(size, tirx.IntImm)
                use(index, int(size) if is_whole_index else shortest)
        if isinstance(node, tirx.BufferStore):
            flows.append((node.buffer.data, _sources(node.value)))
        elif isinstance(node, tirx.For):
            use(node.min + node.extent, shortest)
        elif isinstance(node, tirx.Bind):
            flows.append((node.var, _sources(node.value)))
        elif op_name(node).endswith(".copy"):
            source, target = (getattr(arg, "args", [arg])[0].buffer.data for arg in list(node.args)[:2])
            flows.append((target, {source}))

    tirx.stmt_functor.post_order_visit(func.body, note)
    for _ in flows:
        for target, sources in flows:
            for source in sources if target in limits else ():
                limits[source] = min(limits[target], limits.get(source, limits[target]))
    return {buffer.name: limits[buffer.data] for buffer in func.buffer_map.values() if buffer.data in limits}


def _sources(expression: Any) -> set[Any]:
    found = set()

    def note(node: Any) -> None:
        if isinstance(node, tirx.BufferLoad | tirx.Var):
            found.add(node.buffer.data if isinstance(node, tirx.BufferLoad) else node)

    tirx.stmt_functor.post_order_visit(expression, note)
    return found
