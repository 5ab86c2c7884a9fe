"""Follows each kernel's output through the script, to learn which kernel a check tests."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy
import torch

_TAG = "_ktui_origin"


@dataclass(frozen=True)
class Origin:
    kernels: frozenset[int] = frozenset()
    """The kernels whose output this is, or is computed from by torch."""
    upstream: frozenset[int] = frozenset()
    """The kernels that fed those."""
    fake: bool = False
    """It holds, or depends on, what a skipped launch would have written."""

    def __or__(self, other: "Origin") -> "Origin":
        return Origin(self.kernels | other.kernels, self.upstream | other.upstream, self.fake or other.fake)


UNKNOWN = Origin()


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, numpy.ndarray):
        yield from tensors_in(value.base)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)
    elif isinstance(value, dict):
        yield from tensors_in(list(value.values()))


def origin_of(tensors: Iterable[Any]) -> Origin:
    origin = UNKNOWN
    for tensor in tensors:
        if (own := getattr(_storage(tensor), _TAG, None)) is not None:
            origin |= own
        if tensor.is_meta:
            origin |= Origin(fake=True)
    return origin


def tag(tensors: Iterable[Any], origin: Origin) -> None:
    """The tag is on the storage, so views share it."""
    for tensor in tensors:
        setattr(_storage(tensor), _TAG, origin)


def _storage(tensor: Any) -> Any:
    try:
        return tensor.untyped_storage()
    except (RuntimeError, NotImplementedError):
        return tensor
