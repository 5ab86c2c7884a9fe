"""Spares TileLang the rewriting of jit functions that only make a kernel and return it.

`@jit` rewrites every function into one that builds IR, and then calls a factory's original all the same. In a
package that is most of the time of an import, which each save repeats.
"""

import ast
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tilelang
from tilelang.language.eager import builder, utils

from ktui.worker.run.patching import wrap
from ktui.worker.run.reuse.store import Store, digest


@dataclass(frozen=True)
class _Rewritable:
    """It records that TileLang rewrote this text without complaint, and took no types from it."""


class _Deferred:
    """Stands for TileLang's `IRGenerator`, and makes one if anything but the types is ever asked of it."""

    def __init__(self, rewrite: Callable[[], Any]) -> None:
        self.extra_type_hints: dict[str, Any] = {}
        self._rewrite = functools.cache(rewrite)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._rewrite(), name)


def defer_rewriting(store: Store) -> None:
    def mutate(original: Callable[[Any], Any], func: Any) -> Any:
        if not (inspect.isfunction(func) and "prim_func" in func.__code__.co_names):
            return original(func)
        text = inspect.getsource(func)
        key = digest("factory", tilelang.__version__, text)
        if store.get(key, _Rewritable):
            return _Deferred(lambda: original(func))
        generator = original(func)
        if not _declares_types(func):
            store.put(key, _Rewritable())
        return generator

    wrap(builder, "mutate", mutate)


def _declares_types(func: Any) -> bool:
    """As in `a: T.Tensor`, which is how an eager function gives its parameters' types."""
    nodes = ast.walk(utils.get_ast(func))
    return any(isinstance(node, ast.AnnAssign) and node.value is None for node in nodes)
