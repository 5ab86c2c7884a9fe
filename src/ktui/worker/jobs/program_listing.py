"""Finds the kernels in a project's C++ files by their text, and the source files that compile each."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ktui.model.project import ListedKernel, SourceMarks, Starter
from ktui.worker.jobs import files
from ktui.worker.jobs.c_text import MAIN, closing_brace, without_comments
from ktui.worker.jobs.project_files import FILE_LIMIT

_FILE_BYTES = 2**20
_HEADER_SUFFIXES = (".cuh", ".h", ".hpp", ".inl")
_INCLUDED_NAME = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<](?:[^">\n]*/)?([^">\n]+)', re.MULTILINE)


def kernels_of_programs(
    folder: str, names: Sequence[str], marks: Sequence[SourceMarks]
) -> list[ListedKernel]:
    """A header's kernels count only if one of the project's source files includes it.

    Of the files that compile a kernel, those with a `main` come first, since they instantiate and run it.
    """
    languages = {name: found for name in sorted(names) if (found := _marks_of(name, marks))}
    headers: dict[str, list[str]] = defaultdict(list)
    for name in names:
        if name in languages or name.endswith(_HEADER_SUFFIXES):
            headers[os.path.basename(name)].append(name)
    texts: dict[str, str] = {}
    includers: dict[str, list[str]] = defaultdict(list)
    pending = list(languages)[:FILE_LIMIT]
    for name in pending:
        if name not in texts:
            texts[name] = _read(os.path.join(folder, name))
            for included in _INCLUDED_NAME.findall(texts[name]):
                if header := _nearest(headers.get(included, ()), name):
                    includers[header].append(name)
                    pending.append(header)
    kernels: list[ListedKernel] = []
    for name in sorted(name for name, text in texts.items() if "__global__" in text):
        sources = [one for one in _with_includers(name, includers) if one in languages]
        sources.sort(key=lambda one: not MAIN.search(texts[one]))
        kernels += _kernels_in(texts[name], name, languages[sources[0]], sources)
    return kernels


def _marks_of(name: str, marks: Sequence[SourceMarks]) -> SourceMarks | None:
    return next((one for one in marks if one.definition and name.lower().endswith(one.suffixes)), None)


def _read(path: str) -> str:
    with contextlib.suppress(OSError), files.open_regular(path) as file:
        return file.read(_FILE_BYTES).decode("utf-8-sig", errors="replace")
    return ""


def _nearest(candidates: Sequence[str], includer: str) -> str | None:
    return max(candidates, key=lambda name: len(os.path.commonpath([name, includer])), default=None)


def _with_includers(name: str, includers: Mapping[str, Sequence[str]]) -> list[str]:
    """The most direct come first."""
    found = [name]
    for one in found:
        found += [other for other in dict.fromkeys(includers.get(one, ())) if other not in found]
    return found


def _kernels_in(text: str, file: str, marks: SourceMarks, sources: Sequence[str]) -> Iterator[ListedKernel]:
    code, starters = without_comments(text), tuple(Starter(source, 1) for source in sources)
    for found in re.finditer(marks.definition, code):
        line = code.count("\n", 0, found.start()) + 1
        last_line = line + code.count("\n", found.start(), closing_brace(code, found.end()))
        yield ListedKernel(found[1], marks.language, file, line, last_line, starters)
