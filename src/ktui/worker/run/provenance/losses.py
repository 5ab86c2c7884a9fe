"""Knows the operations whose result can be right though some of an operand's elements are wrong."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ktui.worker.run.provenance.meetings import as_tensor
from ktui.worker.run.provenance.origins import Origin, Source, arrays_in, is_boolean, origin_of, size_of

_SANITY_TESTS = {"isnan", "isinf", "isfinite", "isposinf", "isneginf"}
_EQUALITIES = {"eq", "ne", "not_equal"}
_PRODUCTS = {"mul", "rmul", "multiply"}
_SUBTRACTIONS = {"sub", "rsub", "isub", "subtract"}
_CASTS = {"to", "float", "double", "half", "cpu", "cuda", "clone", "contiguous", "astype", "copy"}
_SCATTERS = {"setitem", "index_put", "index_fill", "index_copy", "scatter", "put"}
_BELOW_THE_WORST = {"min", "amin", "minimum.reduce", "median", "quantile", "kthvalue"}
_ONE_SIDED = {"max", "amax", "maximum.reduce", "sum", "add.reduce", "mean", *_BELOW_THE_WORST}
_SUMMARIES = {"norm", "linalg_norm", "linalg_vector_norm", "std", "var", "prod", *_ONE_SIDED}
_LOSSY = {"argmax", "argmin", "argsort", "sort", "topk", "sign", "sgn", "relu", "clamp", "clip"}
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
    return name in _SANITY_TESTS or (name in _PRODUCTS and 0 in numbers)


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


def after_summary(name: str, origin: Origin, operands: Any, result: Any) -> Origin:
    """A summary that is taken before the comparison, or that skips the worst error, tests only a part."""
    first, reduced = next(arrays_in(operands), None), next(arrays_in(result), None)
    is_one_of_many = first is not None and size_of(first) > 1 and (reduced is None or size_of(reduced) == 1)
    is_summary = name in _LOSSY or (name in _SUMMARIES and is_one_of_many)
    return origin.with_sources(_after(name, is_summary, source) for source in origin.sources)


def _after(name: str, is_summary: bool, source: Source) -> Source:
    if source.meeting is None:
        return replace(source, part="some") if is_summary else source
    if source.meeting.kind != "difference":
        return source
    if name in (_ONE_SIDED if source.signed else _BELOW_THE_WORST):
        source = replace(source, part="some")
    signed = name in _SUBTRACTIONS or (source.signed and name in _CASTS)
    return source if signed == source.signed else replace(source, signed=signed)


def _replaces_some(name: str, first: Any, others: Sequence[Any]) -> bool:
    if name == "nan_to_num":
        values = as_tensor(first)
        return values is not None and not values.is_meta and not values.isfinite().all()
    if not others or name not in ("masked_fill", *_PRODUCTS, *_SCATTERS):
        return False
    masks = _masks_in(others[0])
    if name in _PRODUCTS:
        return any(not mask.all() for mask in masks)
    return any(mask.any() for mask in masks) if masks else name in _SCATTERS


def _masks_in(value: Any) -> list[Any]:
    masks = (as_tensor(array) for array in arrays_in(value) if is_boolean(array))
    return [mask for mask in masks if mask is not None and not mask.is_meta]
