"""What the text of a C++ file tells without a compiler: its includes, and how its `main` can end."""

import functools
import io
import os
import re
from collections.abc import Sequence

from ktui.worker.jobs import files
from ktui.worker.jobs.c_text import MAIN, closing_brace, without_comments

_FILE_CHARACTERS = 16 * 2**20
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
_ZERO = r"\s*\(?\s*(?:0|EXIT_SUCCESS)\s*\)?\s*"
_FAILING_RETURN = re.compile(rf"\breturn\b(?!{_ZERO};)")
_FAILING_CALL = re.compile(
    rf"\b(?:(?:_?[eE]xit|quick_exit)\s*\((?!{_ZERO}\))|(?:abort|terminate|assert|__trap)\s*\(|throw\b)"
)
_IF = re.compile(r"\bif\s*\(")
_NOT_ABOUT_RESULTS = re.compile(
    r"\b(?:(?:cuda|hip)Success|(?!EXIT)\w+_SUCCESS|arg[cv]|NULL|nullptr|f(?:open|read|write)|is_open)\b"
    r"|GetError(?:String|Name|Enum)"
)
_KERNEL = re.compile(r"\b__global__\b[^;{}]*\{")
_LAUNCH = re.compile(r"<<<|LaunchKernel")
_CONDITION_REACH = 600


@functools.cache
def read_text(path: str) -> str:
    """Encoding it in the same way gives bytes that mean the same to a compiler."""
    with files.open_regular(path) as file:
        return io.TextIOWrapper(file, "utf-8-sig", "surrogateescape").read(_FILE_CHARACTERS)


@functools.cache
def read_code(path: str) -> str:
    """Comments become spaces, so that every offset is still that of the file's text."""
    return without_comments(read_text(path))


def included_names(path: str) -> list[str]:
    return [quoted or bracketed for quoted, bracketed in _INCLUDE.findall(read_code(path))]


def local_headers(path: str) -> dict[str, str]:
    """Returns the path of each header that the file finds from its own folder, by the name that it uses."""
    folder, names = os.path.dirname(path), [quoted for quoted, _ in _INCLUDE.findall(read_code(path))]
    paths = {name: os.path.normpath(os.path.join(folder, name)) for name in names if name}
    return {name: header for name, header in paths.items() if os.path.isfile(header)}


def with_headers(paths: Sequence[str], folders: Sequence[str], limit: int) -> list[str]:
    """Returns the files and what they include, whatever the conditions around it, the nearest first."""
    found = list(dict.fromkeys(paths))
    known = set(found)
    for path in found:
        if len(found) > limit:
            break
        for quoted, bracketed in _INCLUDE.findall(read_code(path)):
            searched = [os.path.dirname(path), *folders] if quoted else folders
            places = (os.path.normpath(os.path.join(folder, quoted or bracketed)) for folder in searched)
            if (header := next(filter(os.path.isfile, places), None)) and header not in known:
                known.add(header)
                found.append(header)
    return found


def has_main(path: str) -> bool:
    return bool(MAIN.search(_bare_code(path)))


def can_fail(path: str) -> bool:
    """Returns whether it can end a program badly, other than for its usage, a file or a runtime's error."""
    code = _bare_code(path)
    return any(not _NOT_ABOUT_RESULTS.search(_condition_of(code, start)) for start in _bad_endings(code))


def _bare_code(path: str) -> str:
    """Returns it on one line, with empty strings."""
    return " ".join(_STRING.sub('""', read_code(path)).replace("\\", " ").split())


def _bad_endings(code: str) -> list[int]:
    """Those inside a kernel, and those that `main` has before its first launch, are not about a result."""
    starts = [found.start() for found in _FAILING_CALL.finditer(code)]
    for kernel in _KERNEL.finditer(code):
        end = closing_brace(code, kernel.end())
        starts = [start for start in starts if not kernel.end() <= start < end]
    for main in MAIN.finditer(code):
        body = main.end(), closing_brace(code, main.end())
        starts += (found.start() for found in _FAILING_RETURN.finditer(code, *body))
        if launch := _LAUNCH.search(code, *body):
            starts = [start for start in starts if not main.end() <= start < launch.start()]
    return starts


def _condition_of(code: str, start: int) -> str:
    """Returns an assertion's own text, or else all from the `if` that the statement depends on."""
    if code.startswith("assert", start):
        return code[start : code.find(";", start)]
    for found in reversed(list(_IF.finditer(code, max(0, start - _CONDITION_REACH), start))):
        between = code[found.start() : start]
        if "{" in between.partition(";")[0]:
            is_inside = closing_brace(code, found.start() + between.index("{") + 1) > start
        else:
            is_inside = ";" not in between
        if is_inside:
            return between
    return ""
