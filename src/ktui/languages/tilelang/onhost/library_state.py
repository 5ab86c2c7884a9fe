"""Tells whether TileLang is as it was installed, or what has been done to it since it was imported.

A script may replace a pass, register a callback or flip a switch. Its kernels then lower otherwise,
though their IR is the same.
"""

import collections
import itertools
import operator
import os
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, cast

import tvm_ffi
from tilelang import libinfo, tvm

from ktui.worker.run.patching import wrap
from ktui.worker.run.reuse.store import digest
from ktui.worker.run.reuse.surroundings import tree_stamp, variables
from ktui.worker.run.script_run import ScriptRun

_PACKAGES = ("tilelang", "tvm", "tvm_ffi")
_BOOKKEEPING = ("__builtins__", "__warningregistry__", "__slotnames__", "__annotations__", "__all__")
# TileLang's lowering uses none of these parts of TVM, which hold a third of all that there is to look at.
_UNUSED = ("tvm.relax", "tvm.topi", "tvm.s_tir.meta_schedule", "tvm.s_tir.dlight", "tvm.s_tir.schedule")
_DEPTH = 3
_ABSENT = object()

_Table = Mapping[Any, Any] | list[Any] | set[Any]


class Library:
    def __init__(self) -> None:
        self._folders = tuple(f"{sys.modules[name].__path__[0]}/" for name in _PACKAGES)
        self._modules: set[str] = set()
        self._late: tuple[int, set[str]] = 0, set()
        """The library's modules that were imported later, and how many modules there were in all by then."""
        self._tables: list[tuple[str, _Table, dict[Any, Any]]] = []
        """Each namespace and registry, with its name and what it held at first."""
        self._views: list[Iterable[Any]] = []
        """The values of each table, as they are now."""
        self._values: list[Any] = []
        """All of those, as they were when `_known_changes` was made."""
        self._known_changes: dict[str, Any] = {}
        self._files: list[str] = []
        self._has_callbacks = False
        self._own_files: set[str] = set()

    def remember(self) -> None:
        """Call it once TileLang is imported, before any script runs."""
        self._modules = _loaded()
        self._tables = [(name, table, _items(table)) for name, table in _tables(self._modules)]
        self._views = [
            table.values() if isinstance(table, Mapping) else table for _, table, _ in self._tables
        ]
        # It reads some variables only as it is imported.
        self._files = [digest(self._stamp(), variables())]

    def warm_up(self) -> None:
        """The first look in a fork pays for a page fault at nearly every value."""
        self._changed()

    def watch(self, run: ScriptRun) -> None:
        def registering(original: Callable[..., Any], *args: Any) -> Any:
            if not (run.paused or self._is_importing()):
                self._has_callbacks = True
            return original(*args)

        self._own_files = run.script.files
        wrap(tvm_ffi.core, "_register_global_func", registering)
        for name in ("RegisterOpAttr", "RegisterOpLowerIntrinsic"):
            wrap(tvm.ir._ffi_api, name, registering)

    def describe(self) -> str | None:
        """Returns `None` if the script has given TileLang code or objects of its own."""
        if self._has_callbacks:
            return None
        # A module that is imported late is read from disk now, and the others as they were at first.
        if len(self._files) == 1:
            self._files.append(self._stamp())
        if self._late[0] != len(sys.modules):
            self._late = len(sys.modules), _loaded() - self._modules
        late = (table for _, table in _tables(self._late[1]))
        if any(_file_of(value) in self._own_files for table in late for value in _items(table).values()):
            return None
        if not all(isinstance(value, str | int | float | None) for value in self._changed().values()):
            return None
        return repr((self._files, self._known_changes))

    def _changed(self) -> dict[str, Any]:
        """Each kernel asks, so a quick look at all values says whether to go through the tables."""
        values = list(itertools.chain.from_iterable(self._views))
        if not _are_equal(values, self._values):
            self._values, self._known_changes = values, dict(self._changes())
        return self._known_changes

    def _changes(self) -> Iterator[tuple[str, Any]]:
        for (name, table, first), values in zip(self._tables, self._views, strict=True):
            if len(table) == len(first) and all(map(operator.is_, values, first.values())):
                continue
            now = _items(table)
            for key in {**first, **now}:
                value = now.get(key, _ABSENT)
                if value is not first.get(key, _ABSENT) and not _is_harmless(key, value):
                    yield f"{name}.{key}", value

    def _stamp(self) -> str:
        native = [os.path.dirname(libinfo.find_lib_path("tilelang"))]
        return tree_stamp([*self._folders, *native], (".py", ".so"), ("__pycache__", "3rdparty", "src"))

    def _is_importing(self) -> bool:
        """Whether the innermost import is of the library's own module, with no code of the script in it."""
        frame: types.FrameType | None = sys._getframe()
        while (
            frame and frame.f_code.co_name != "<module>" and frame.f_code.co_filename not in self._own_files
        ):
            frame = frame.f_back
        return frame is not None and frame.f_code.co_filename.startswith(self._folders)


def _are_equal(values: list[Any], others: list[Any]) -> bool:
    """Lists compare by identity first, and so ask only a value that was replaced, which may raise."""
    try:
        return values == others
    except Exception:
        return False


def _loaded() -> set[str]:
    names = [name for name in list(sys.modules) if name.startswith(_PACKAGES)]
    return {name for name in names if _is_library(name) and not name.startswith(_UNUSED)}


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _PACKAGES


def _tables(modules: set[str]) -> Iterator[tuple[str, _Table]]:
    """Yields the namespaces of modules, of their classes and objects, and the containers that they hold."""
    level: list[tuple[str, _Table]] = [(name, vars(sys.modules[name])) for name in sorted(modules)]
    seen: set[int] = set()
    for _ in range(_DEPTH):
        yield from level
        outer, level = level, []
        for name, table in outer:
            for key, value in _items(table).items():
                if id(value) not in seen and (inner := _table_of(value)) is not None and not _is_memo(key):
                    seen.add(id(value))
                    level.append((f"{name}.{key}", inner))


def _table_of(value: Any) -> _Table | None:
    if type(value) in (dict, list, set, collections.defaultdict):
        return cast(_Table, value)
    kind = value if isinstance(value, type) else type(value)
    is_own = _is_library(getattr(kind, "__module__", "")) and bool(kind.__dictoffset__ or kind is value)
    return vars(value) if is_own and not isinstance(value, types.ModuleType) else None


def _items(table: _Table) -> dict[Any, Any]:
    return dict(table) if isinstance(table, Mapping) else dict(enumerate(table))


def _is_memo(key: object) -> bool:
    """Python's own bookkeeping changes as a script runs, and so do TileLang's caches."""
    return isinstance(key, str) and (key in _BOOKKEEPING or "cache" in key.lower())


def _is_harmless(key: object, value: object) -> bool:
    """So are a submodule that was imported late, and ktui's own hooks."""
    is_hook = _file_of(value).startswith("ktui:") or (
        isinstance(value, type) and value.__module__.startswith("ktui.")
    )
    is_submodule = isinstance(value, types.ModuleType) and _is_library(value.__name__)
    return is_hook or is_submodule or _is_memo(key)


def _file_of(value: object) -> str:
    return value.__code__.co_filename if isinstance(value, types.FunctionType) else ""


LIBRARY = Library()
