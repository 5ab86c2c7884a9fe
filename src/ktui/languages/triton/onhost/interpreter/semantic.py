"""Reductions and scans, which apply their function to whole halves of a tensor and not element by element."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy
import triton.language as tl
from triton.language.semantic import TritonSemantic
from triton.runtime.interpreter import TensorHandle

from ktui.languages.triton.onhost.interpreter.numbers import for_summing, rounded

_SHORTCUTS: dict[Any, Any] = {
    tl.standard._sum_combine.fn: numpy.add,
    tl.standard._elementwise_max.fn: numpy.fmax,
    tl.standard._elementwise_min.fn: numpy.fmin,
}

Combine = Callable[[Sequence[Any], Sequence[Any]], list[Any]]


class Semantic(TritonSemantic):  # type: ignore[misc]
    def reduction(self, inputs: Sequence[Any], axis: int | None, region_builder_fn: Any) -> tuple[Any, ...]:
        shortcut, combine = self._combining(inputs, region_builder_fn)
        arrays = [for_summing(one.handle) if shortcut else one.handle.data for one in inputs]
        arrays = [array.ravel() if axis is None else numpy.moveaxis(array, axis, 0) for array in arrays]
        if shortcut:
            return (
                _tensor(rounded(numpy.asarray(shortcut.reduce(arrays[0])), inputs[0].dtype).data, inputs[0]),
            )
        # Neighbours are combined, so the function need not be commutative. Every size is a power of two.
        while len(arrays[0]) > 1:
            arrays = combine([array[::2] for array in arrays], [array[1::2] for array in arrays])
        return tuple(_tensor(array[0], like) for array, like in zip(arrays, inputs, strict=True))

    def associative_scan(
        self, inputs: Sequence[Any], axis: int, region_builder_fn: Any, reverse: bool
    ) -> tuple[Any, ...]:
        shortcut, combine = self._combining(inputs, region_builder_fn)
        order = -1 if reverse else 1
        arrays = [for_summing(one.handle) if shortcut else one.handle.data for one in inputs]
        arrays = [numpy.moveaxis(array, axis, 0)[::order] for array in arrays]
        if shortcut:
            arrays = [rounded(shortcut.accumulate(arrays[0]), inputs[0].dtype).data]
        else:
            arrays = _scanned(arrays, combine)
        pairs = zip(arrays, inputs, strict=True)
        return tuple(_tensor(numpy.moveaxis(array[::order], 0, axis), like) for array, like in pairs)

    def multiple_of(self, x: Any, values: Any) -> Any:
        """Such a hint has no effect on the values."""
        return x

    max_contiguous = max_constancy = multiple_of

    def _combining(self, inputs: Sequence[Any], region_builder_fn: Any) -> tuple[Any, Combine]:
        """Triton passes the function only inside the closure that would build its region."""
        known = inspect.getclosurevars(region_builder_fn).nonlocals
        function = tl.core._unwrap_if_constexpr(known["combine_fn"])

        def combine(left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
            args = [
                _tensor(array, like) for array, like in zip((*left, *right), (*inputs, *inputs), strict=True)
            ]
            results = known["_generator"].call_JitFunction(function, args, {})
            results = [results] if isinstance(results, tl.tensor) else results
            return [numpy.broadcast_to(one.handle.data, left[0].shape) for one in results]

        return _SHORTCUTS.get(function.fn), combine


def _scanned(arrays: list[Any], combine: Combine) -> list[Any]:
    """In each round, every other run of elements takes in the last element of the run before it."""
    arrays, length, run = [array.copy() for array in arrays], len(arrays[0]), 1
    while run < length:
        takers = numpy.flatnonzero(numpy.arange(length) & run)
        givers = takers // run * run - 1
        results = combine([array[givers] for array in arrays], [array[takers] for array in arrays])
        for array, result in zip(arrays, results, strict=True):
            array[takers] = result
        run *= 2
    return arrays


def _tensor(array: Any, like: Any) -> Any:
    dtype, shape = like.dtype, list(numpy.shape(array))
    handle = TensorHandle(numpy.ascontiguousarray(array), dtype)
    return tl.tensor(handle, tl.block_type(dtype, shape) if shape else dtype)
