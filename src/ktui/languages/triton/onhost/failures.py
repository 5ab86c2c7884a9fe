"""Puts the errors of Triton's front end, passes and assembler on the user's lines."""

import contextlib
import os
import re
import tempfile
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from triton.compiler.code_generator import CodeGenerator
from triton.compiler.errors import CompilationError

from ktui.model.kernel import Failure

_DIAGNOSTIC = re.compile(r"^(?:(.+?):(\d+):\d+: |loc\(.*\): )?(error|note): (.*)", re.MULTILINE)
_ASSEMBLER_ERROR = re.compile(r"^ptxas (?:.*, line (\d+); )?(?:error|fatal) *: (.*)", re.MULTILINE)
_DETAIL_LIMIT = 4000
MLIR_FAILURES = ("PassManager::run failed", "error encountered during parsing")
"""All that MLIR's exceptions say. The cause goes to the standard error."""


def of_front_end(error: CompilationError, failure: Failure, own_files: Collection[str]) -> Failure:
    """An error in a called function comes as a chain, whose links count lines from their function."""
    chain: list[BaseException] = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    links = [link for link in chain if isinstance(link, CompilationError)]
    places = [place for link in links if (place := _place_of(link))]
    own = [place for place in places if place[0] in own_files]
    file, line = (own or places)[-1] if places else (failure.file, failure.line)
    cause = chain[-1]
    said = cause.error_message if isinstance(cause, CompilationError) else str(cause)
    message = f"{type(cause).__name__}: {said}" if said else type(cause).__name__
    return replace(failure, message=message, file=file, line=line)


def _place_of(error: CompilationError) -> tuple[str, int] | None:
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        generator: Any = frame.f_locals.get("self")
        if isinstance(generator, CodeGenerator) and generator.jit_fn.src == error.src:
            return generator.file_name, generator.begin_line + getattr(error.node, "lineno", 1)
    return None


def of_mlir(repeat: Callable[[], object], failure: Failure, own_files: Collection[str]) -> Failure:
    """`repeat` fails once more. Had the first try's output been held back, an abort would have lost it."""
    with _standard_error() as read, contextlib.suppress(Exception):
        repeat()
    said = read()
    found = _DIAGNOSTIC.findall(said)
    message = next((text for _, _, level, text in found if level == "error"), None)
    if message is None:
        return failure
    failure = replace(failure, message=message, detail=said[:_DETAIL_LIMIT])
    places = ((file, int(line)) for file, line, _, _ in found if file in own_files)
    file, line = next(places, (None, None))
    return replace(failure, file=file, line=line, line_is_exact=True) if file else failure


def of_ptxas(error: Exception, failure: Failure, lines: Mapping[int, int]) -> Failure:
    """`lines` has the kernel's line for each row of its PTX."""
    if not (found := _ASSEMBLER_ERROR.search(str(error))):
        return failure
    failure = replace(failure, message=f"ptxas: {found[2]}")
    line = lines.get(int(found[1]) - 1) if found[1] else None
    return replace(failure, line=line, line_is_exact=True) if line else failure


@contextlib.contextmanager
def _standard_error() -> Iterator[Callable[[], str]]:
    """What native code writes there can be read once the context has ended."""
    said = b""
    with tempfile.TemporaryFile() as file:
        kept = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield lambda: said.decode(errors="replace")
        finally:
            os.dup2(kept, 2)
            os.close(kept)
            file.seek(0)
            said = file.read()
