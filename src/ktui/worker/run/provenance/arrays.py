"""Follows a kernel's output into NumPy."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy
import torch

from ktui.worker.run.provenance.operations import Follower
from ktui.worker.run.provenance.origins import memory_of, origin_of, record_write

_METHODS = (
    "__getitem__ __setitem__ __bool__ __float__ __int__ item tolist astype copy flatten ravel reshape "
    "argmax argmin argsort nonzero take dot round repeat"
)


class FollowedArray(numpy.ndarray):
    """What `.numpy()` gives for a kernel's output. It prints and pickles as a plain array."""

    follower: ClassVar[Follower]

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        # torch's `equal` gives one truth value, and `any` and `all` reach here as reductions.
        name = {"equal": "eq", "logical_and.reduce": "all", "logical_or.reduce": "any"}.get(name, name)
        return _follow(name, getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _follow(function.__name__, getattr(function, "_implementation", function), args, kwargs)

    def __repr__(self) -> str:
        return repr(_plain(self))

    def __str__(self) -> str:
        return str(_plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).__reduce_ex__(protocol)


def followed(value: Any) -> Any:
    """Plain arrays as views that ktui can follow. Anything else is left as it is."""
    if type(value) is numpy.ndarray:
        return value.view(FollowedArray)
    if type(value) in (list, tuple) and any(type(item) is numpy.ndarray for item in value):
        return type(value)(map(followed, value))
    return value


def tensor_from_numpy(original: Callable[[Any], Any], array: Any) -> Any:
    """No torch function mode sees `torch.from_numpy`."""
    tensor = original(array)
    with torch._C.DisableTorchFunction():
        record_write(tensor, origin_of(array))
    return tensor


def _follow(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    def call() -> Any:
        result = function(*_plain(args), **_plain(kwargs))
        if kwargs.get("out") is not None and isinstance(result, numpy.ndarray):
            return kwargs["out"][0] if isinstance(kwargs["out"], tuple) else kwargs["out"]
        return _as_view_of(args[0] if args else None, result)

    with torch._C.DisableTorchFunction():
        return FollowedArray.follower.follow(name, args, kwargs, call)


def _as_view_of(first: Any, result: Any) -> Any:
    """A view must lead back to the array that holds the record, which NumPy would skip."""
    is_view = isinstance(first, FollowedArray) and type(result) is numpy.ndarray and result.base is not None
    result = followed(result)
    if is_view and numpy.may_share_memory(_plain(first), _plain(result)):
        result.memory = memory_of(first)
    return result


def _plain(value: Any) -> Any:
    if isinstance(value, FollowedArray):
        return value.view(numpy.ndarray)
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return {key: _plain(item) for key, item in value.items()} if type(value) is dict else value


def _method(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: _follow(name, getattr(numpy.ndarray, name), args, kwargs)


for _name in _METHODS.split():
    setattr(FollowedArray, _name, _method(_name))
