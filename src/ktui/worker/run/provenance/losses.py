"""Knows the operations that throw away some or all of an operand's elements."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy
import torch

from ktui.worker.run.provenance.meetings import as_tensor
from ktui.worker.run.provenance.origins import arrays_in, is_boolean, origin_of
from ktui.worker.run.provenance.summaries import PRODUCTS

_MOST_POSITIONS = 2**26
_SANITY_TESTS = {"isnan", "isinf", "isfinite", "isposinf", "isneginf"}
_EQUALITIES = {"eq", "ne", "not_equal"}
_SCATTERS = {"setitem", "index_put", "index_fill", "index_copy", "scatter", "put"}
_KEYWORDS_IN_ORDER = (
    *("condition", "input", "x1", "a", "mask", "indices", "index"),
    *("other", "target", "x2", "tensor", "b", "value", "values", "src", "source"),
)


def in_order(args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """Returns an operation's operands as if all had been passed by position."""
    return [*args, *(kwargs[name] for name in _KEYWORDS_IN_ORDER if name in kwargs)]


def keeps_no_value(name: str, args: Sequence[Any]) -> bool:
    """As with `isnan(y)`, `y != y`, `y == inf` and `y * 0`."""
    numbers = [arg for arg in args if type(arg) in (int, float)]
    if name in _EQUALITIES and len(args) == 2:
        return args[0] is args[1] or not all(map(math.isfinite, numbers))
    return name in _SANITY_TESTS or (name in PRODUCTS and 0 in numbers)


def masked_operands(name: str, args: Sequence[Any]) -> list[int]:
    """The positions of the operands of which the operation replaces some elements, with these values."""
    if name == "where" and len(args) == 3:
        # The function takes the condition first, and the method takes it second.
        condition, chosen = (0, 1) if _masks_in(args[0]) else (1, 0)
        masks = _masks_in(args[condition])
        replaced = ([chosen] if any(not mask.all() for mask in masks) else []) + (
            [2] if (any(mask.any() for mask in masks)) else []
        )
        # A condition that was computed from the values must not carry all of them past the mask.
        return [*replaced, condition] if origin_of([args[at] for at in replaced]) else []
    return [0, 1][: len(args)] if args and _replaces_some(name, args[0], args[1:]) else []


def takes_each_element(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Makes the same selection from the elements' positions, since an index may repeat some."""
    whole = args[0] if args else None
    if isinstance(whole, numpy.ndarray) and name == "__getitem__":
        return numpy.unique(numpy.arange(whole.size).reshape(whole.shape)[args[1]]).size == whole.size
    if not isinstance(whole, torch.Tensor) or whole.numel() > _MOST_POSITIONS:
        return False
    try:
        positions = torch.arange(whole.numel(), device=whole.device, dtype=torch.int32).view(whole.shape)
        taken = getattr(positions, name)(*args[1:], **{k: v for k, v in kwargs.items() if k != "out"})
        return bool(taken.unique().numel() == whole.numel())
    except (RuntimeError, AttributeError, TypeError):
        return False


def _replaces_some(name: str, first: Any, others: Sequence[Any]) -> bool:
    if name == "nan_to_num":
        values = as_tensor(first)
        return values is not None and not values.is_meta and not values.isfinite().all()
    if not others or name not in ("masked_fill", *PRODUCTS, *_SCATTERS):
        return False
    masks = _masks_in(others[0])
    if name in PRODUCTS:
        return any(not mask.all() for mask in masks)
    return any(mask.any() for mask in masks) if masks else name in _SCATTERS


def _masks_in(value: Any) -> list[Any]:
    masks = (as_tensor(array) for array in arrays_in(value) if is_boolean(array))
    return [mask for mask in masks if mask is not None and not mask.is_meta]
