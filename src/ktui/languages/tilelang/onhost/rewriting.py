"""Keeps what TileLang makes of a function's text, so that a save rewrites only the functions that it changed.

`@jit`, `@T.prim_func` and `@T.macro` each rewrite a function into one that builds IR. That takes several
times as long as building the IR, and in a package it is most of the time of an import.
"""

import __future__

import ast
import functools
import inspect
import linecache
import marshal
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import tilelang
from tilelang.language import dtypes, kernel, proxy
from tilelang.language.eager import ast as eager
from tilelang.language.eager import builder, utils

from ktui.worker.jobs.files import stamp
from ktui.worker.run.patching import wrap
from ktui.worker.run.reuse.store import Store, digest

# In these, a rewriting rests on nothing but the text and on what `_kind_of` says of the values that it names.
_KNOWN_VERSIONS = ("0.1.15", "0.1.16")
_LIBRARY = tilelang.__path__[0] + "/"
_LINE = "\0line"
"""With a number, it makes a constant that stands for that line, and so can be moved with the function."""


@dataclass(frozen=True)
class _Rewritten:
    code: bytes
    first_line: int
    looked_up: dict[str, str]
    """The expressions that TileLang evaluated as it rewrote, each with the kind of its value."""
    types: dict[str, str]
    """For each parameter whose type the body declares, the expression for it, or nothing for a tensor."""


class _Generator:
    """Stands for TileLang's `IRGenerator`."""

    def __init__(self, gen: Any, types: dict[str, Any], original: Callable[[], Any]) -> None:
        self.gen = gen
        self.extra_type_hints = types
        self._original = original

    @functools.cached_property
    def source(self) -> str:
        """TileLang wants it only for the log of a failure."""
        return str(self._original().source)


class _NotingMutator(eager.DSLMutator):  # type: ignore[misc]
    def __init__(self, func: FunctionType, nonlocals: dict[str, Any]) -> None:
        super().__init__(nonlocals, func.__globals__, str(Path(func.__code__.co_filename).absolute()))
        self.looked_up: dict[str, Any] = {}

    def _try_eval(self, node: ast.expr) -> Any:
        value = self.looked_up[ast.unparse(node)] = super()._try_eval(node)
        return value


class _Rewritings:
    def __init__(self, store: Store, version: str) -> None:
        self._store = store
        self._rewriter = version, sys.version, stamp(eager.__file__), stamp(utils.__file__), os.getcwd()
        self._as_imported = _rewriter_parts()
        self._known: dict[str, _Rewritten] = {}

    def mutate(self, original: Callable[[Any], Any], func: Any) -> Any:
        text = _text_of(func)
        if text is None or _rewriter_parts() != self._as_imported:
            return original(func)
        nonlocals = utils.get_func_nonlocals(func)
        key = digest(self._rewriter, func.__code__.co_filename, text, list(nonlocals))

        def evaluate(expression: str) -> Any:
            return eager._try_eval(ast.parse(expression, mode="eval").body, nonlocals, func.__globals__)

        found = self._known.get(key) or self._store.get(key, _Rewritten)
        if not found or any(_kind_of(evaluate(name)) != kind for name, kind in found.looked_up.items()):
            try:
                found = _rewrite(func, text, nonlocals)
            except Exception:
                # The error is then TileLang's own.
                return original(func)
            self._store.put(key, found)
        self._known[key] = found
        made: dict[str, Any] = {}
        code = _moved(marshal.loads(found.code), func.__code__.co_firstlineno - found.first_line)
        exec(code, func.__globals__, made)
        types = {name: evaluate(named) if named else proxy.ptr for name, named in found.types.items()}
        return _Generator(made["make_closure"](**nonlocals), types, lambda: original(func))


def keep_rewritings(store: Store, version: str) -> None:
    """`version` is that of the code that ktui sent to the host."""
    if tilelang.__version__.partition("+")[0] not in _KNOWN_VERSIONS:
        return
    wrap(utils, "get_ast", _get_ast)
    rewritings = _Rewritings(store, version)
    for name in ("mutate", "_mutate_macro"):
        wrap(builder, name, rewritings.mutate)


def _rewrite(func: FunctionType, text: str, nonlocals: dict[str, Any]) -> _Rewritten:
    mutator = _NotingMutator(func, nonlocals)
    tree = mutator.visit(_parse(text, func.__code__))
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "set_fileline":
            line: Any = node.args[1]
            line.value = (_LINE, line.value)
    # TileLang's own call of `compile` inherits that flag from its module.
    flags = __future__.annotations.compiler_flag
    code = compile(ast.fix_missing_locations(tree), func.__code__.co_filename, "exec", flags)
    names = {id(value): name for name, value in mutator.looked_up.items() if value is not proxy.ptr}
    return _Rewritten(
        marshal.dumps(code),
        func.__code__.co_firstlineno,
        {name: _kind_of(value) for name, value in mutator.looked_up.items()},
        {name: "" if one is proxy.ptr else names[id(one)] for name, one in mutator.extra_type_hints.items()},
    )


def _kind_of(value: Any) -> str:
    if isinstance(value, dtypes.dtype):
        return "dtype"
    if isinstance(value, proxy.TensorProxy | proxy.StridedTensorProxy) or value is proxy.ptr:
        return "tensor"
    return "launch" if kernel.is_kernel_launch_factory(value) else "other"


def _moved(code: CodeType, lines: int) -> CodeType:
    def constant(value: Any) -> Any:
        if isinstance(value, CodeType):
            return _moved(value, lines)
        return value[1] + lines if isinstance(value, tuple) and value[:1] == (_LINE,) else value

    first = max(1, code.co_firstlineno + lines)
    return code.replace(co_firstlineno=first, co_consts=tuple(map(constant, code.co_consts)))


def _rewriter_parts() -> list[int]:
    """Tells whether a script has replaced a part of the rewriter."""
    owners = (eager, utils, eager.DSLMutator, eager.SpanAttacher, eager.QuoteVisitor)
    return [id(value) for owner in owners for value in vars(owner).values() if callable(value)]


def _get_ast(original: Callable[[Any], Any], func: Any) -> Any:
    """TileLang's own goes through the function's text twice with Python's slow tokenizer."""
    if (text := _text_of(func)) is None:
        return original(func)
    try:
        return _parse(text, func.__code__)
    except SyntaxError:
        return original(func)


def _parse(text: str, code: CodeType) -> ast.Module:
    padded: str = "\n" * (code.co_firstlineno - 1) + utils._remove_leading_ident(text)
    return ast.parse(padded, os.path.abspath(code.co_filename))


def _text_of(func: Any) -> str | None:
    """Returns a user's function as far as its indentation goes.

    That cuts it short only inside brackets or a string, and then the text does not parse.
    """
    if not inspect.isfunction(func) or hasattr(func, "__wrapped__") or func.__name__ == "<lambda>":
        return None
    code = func.__code__
    lines = [] if code.co_filename.startswith(_LIBRARY) else linecache.getlines(code.co_filename)
    start = code.co_firstlineno - 1
    end = max(line or 0 for _, _, line in code.co_lines())
    if end > len(lines) or not lines[start].lstrip().startswith(("@", "def ")):
        return None
    for number in range(end, len(lines)):
        if (statement := lines[number].lstrip()) and not statement.startswith("#"):
            if _indentation(lines[number]) <= _indentation(lines[start]):
                break
            end = number + 1
    return "".join(lines[start:end])


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
