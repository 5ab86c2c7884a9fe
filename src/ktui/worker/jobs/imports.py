"""Finds the local modules that a script imports, without running it."""

import ast
import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ktui.model.language import Language
from ktui.model.subject import Entry
from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext, JobError
from ktui.worker.jobs import entries, project_files
from ktui.worker.jobs.import_statements import imported, nodes_of
from ktui.worker.jobs.listing import read_module

FILE_LIMIT = 2000
BYTE_LIMIT = 64 * 2**20

_PARENTS_SEARCHED = 3


@dataclass(frozen=True)
class Collected:
    script: str
    sources: dict[str, bytes]
    """They are keyed by absolute path, and the script comes first."""
    absent: list[str]
    """The paths at which a module was looked for in vain."""
    moved: dict[str, str]
    """The true path of each source whose copy must lie elsewhere."""


class _Collector:
    def __init__(self, script: str, hosts_own: Sequence[str], is_in_package: bool) -> None:
        self._hosts_own = {"torch", *hosts_own}
        self.sources: dict[str, bytes] = {}
        self.absent: set[str] = set()
        self.moved: dict[str, str] = {}
        self._folder = os.path.dirname(script)
        self._roots = [self._folder]
        self._fixed_roots: list[str] = []
        linked_from = [os.path.dirname(os.path.realpath(script))] if os.path.islink(script) else []
        self._add_fixed_roots([*linked_from, *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
        self._pending = [script]
        if is_in_package:
            self._take_surroundings(script)

    def collect(self) -> None:
        room = BYTE_LIMIT
        while self._pending:
            path = self._pending.pop()
            if path in self.sources:
                continue
            with open(path, "rb") as file:
                source = self.sources[path] = file.read(room + 1)
            room -= len(source)
            if room < 0 or len(self.sources) > FILE_LIMIT:
                cause = (
                    f"The script's modules pass the limit of {FILE_LIMIT} files or {BYTE_LIMIT >> 20} MiB."
                )
                raise JobError("input", cause, "Keep the project on the host, and open it as HOST:PATH.")
            self._follow(path, source)

    def _take_surroundings(self, script: str) -> None:
        """These run before a test or a module does, though it does not import them."""
        root = entries.project_root(script)
        self._roots += [entries.package_root(script), *entries.import_roots(root)]
        folders = (folder for folder in entries.folders_above(script) if folder.startswith(root))
        paths = (os.path.join(folder, name) for folder in folders for name in ("__init__.py", "conftest.py"))
        self._pending[:0] = filter(os.path.isfile, paths)

    def _add_fixed_roots(self, folders: Iterable[str]) -> None:
        roots = map(os.path.abspath, filter(None, folders))
        self._fixed_roots += [root for root in roots if not root.endswith("-packages")]

    def _follow(self, path: str, source: bytes) -> None:
        nodes = list(nodes_of(source))
        if b"sys.path" in source:
            self._roots += [root for root in _possible_roots(path, nodes) if root not in self._roots]
            self._add_fixed_roots(_absolute_roots(nodes))
        for level, parts in imported(nodes):
            if level:
                self._take(os.path.normpath(os.path.join(path, *[os.pardir] * level)), ["", *parts])
            elif parts[0] not in self._hosts_own:
                for root in self._roots:
                    self._take(root, parts)
                if parts[0] not in sys.stdlib_module_names:
                    for root in self._fixed_roots:
                        self._take(root, parts)

    def _take(self, root: str, parts: list[str]) -> None:
        folder = root
        for part in parts:
            folder = os.path.normpath(os.path.join(folder, part))
            for path in (os.path.join(folder, "__init__.py"), *([f"{folder}.py"] if part else [])):
                if not os.path.isfile(path):
                    self.absent.add(path)
                    continue
                self._pending.append(path)
                self._move_beside_script(path)
            if not os.path.isdir(folder):
                return

    def _move_beside_script(self, path: str) -> None:
        """A fixed root means nothing on the host, but the script's folder is searched there too."""
        for root in self._fixed_roots:
            if path.startswith(root + os.sep) and not path.startswith(self._folder + os.sep):
                place = os.path.join(self._folder, os.path.relpath(path, root))
                if not os.path.exists(place):
                    self.moved.setdefault(place, path)


def _possible_roots(path: str, nodes: list[ast.AST]) -> Iterator[str]:
    """What a file may add to `sys.path`: a folder above it, or one that its strings name from there."""
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    names = [text for text in dict.fromkeys(["", *strings]) if len(text) < 200 and not os.path.isabs(text)]
    bases = [os.path.join(path, *[os.pardir] * (up + 1)) for up in range(_PARENTS_SEARCHED + 1)]
    folders = (os.path.normpath(os.path.join(base, name)) for base in (*bases, os.getcwd()) for name in names)
    return filter(os.path.isdir, dict.fromkeys(folders))


def _absolute_roots(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Call) and getattr(getattr(node.func, "value", None), "attr", None) == "path":
            texts = (str(argument.value) for argument in node.args if isinstance(argument, ast.Constant))
            if getattr(node.func, "attr", None) in ("insert", "append"):
                yield from filter(os.path.isabs, texts)


def collect(script: str, hosts_own: Sequence[str] = (), entry: Entry | None = None) -> Collected:
    """`hosts_own` are packages that are compiled for one machine, so a host must use its own copies."""
    script = os.path.abspath(os.path.expanduser(script))
    is_started_by_others = entries.entry_of(script, entry or Entry()) != Entry()
    # In a project, all its files travel anyway.
    is_in_package = is_started_by_others and not project_files.travels_with_project(script)
    collector = _Collector(script, hosts_own, is_in_package)
    collector.collect()
    return Collected(
        script, collector.sources, sorted(collector.absent - set(collector.moved)), collector.moved
    )


@job
def collect_there(context: JobContext, script: str, hosts_own: Sequence[str], entry: Entry) -> Collected:
    return collect(script, hosts_own, entry)


def languages_of(script: str | None, languages: Sequence[Language]) -> list[Language]:
    """Returns those that the script imports, or else its modules do, or else it implies, or the first."""

    def imported_by(sources: Iterable[bytes]) -> list[Language]:
        texts = [source.decode("utf-8-sig", errors="replace") for source in sources]
        return [language for language in languages if any(map(language.is_imported_by, texts))]

    found: list[Language] = []
    if script:
        with contextlib.suppress(OSError, JobError):
            own = read_module(os.path.expanduser(script))
            found = imported_by([own]) or imported_by(collect(script).sources.values())
            found = found or [
                one for one in languages if one.implied_by and re.search(one.implied_by.encode(), own)
            ]
    return found or list(languages[:1])


@job
def languages_there(context: JobContext, script: str, languages: Sequence[Language]) -> list[str]:
    return [language.name for language in languages_of(script, languages)]
