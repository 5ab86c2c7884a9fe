"""Finds a kernel's tile operations again in lowered text, by the buffers that a row names.

Passes drop most source lines but keep buffer names, give or take a suffix.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ktui.model.kernel import TileBuffer, TileOperation
from ktui.model.passes import Link, Snapshot

_WORD = re.compile(r"[A-Za-z_]\w*")
_SUFFIX = re.compile(r"(?:_\d+|_desc|_local_cast)+$")
_DECLARATION = re.compile(
    r"Buffer\(|_buffer\(|T\.(?:sblock_attr|func_attr|attr|handle)\(|^\s*(?:def|extern) "
)
_MULTIPLY = re.compile(r"mma|mfma|gemm|mad")
_LIBRARY_LINE = 0


@dataclass(frozen=True)
class PathRule:
    """An operation of this kind took that path if a lowered row with its buffers matches."""

    kind: str
    pattern: str
    path: str


class OperationIndex:
    def __init__(self, operations: Sequence[TileOperation]) -> None:
        self._operations = operations
        self._names = {name for operation in operations for name in (*operation.reads, *operation.writes)}
        self._matches: dict[str, list[TileOperation]] = {}

    def matching(self, row: str) -> list[TileOperation]:
        """The operations that a row may be part of."""
        row = row.strip()
        if row not in self._matches:
            named = set() if _DECLARATION.search(row) else self._buffers_in(row)
            self._matches[row] = [op for op in self._operations if named and self._fits(op, named, row)]
        return self._matches[row]

    def link(self, text: str, recorded: Mapping[int, int]) -> Snapshot:
        """`recorded` is the line that the compiler kept for a row, or 0 for one inside its own macros."""
        links = {row: Link(row, line) for row, line in recorded.items() if line != _LIBRARY_LINE}
        rows = text.split("\n")
        for row, content in enumerate(rows):
            if row not in links and (line := self._guess(content)):
                links[row] = Link(row, line, exact=False)
        # A macro's rows come in a run, of which the one that names the buffers has been placed.
        run: list[int] = []
        for row in [*sorted(recorded.keys() | links.keys()), len(rows)]:
            if recorded.get(row) == _LIBRARY_LINE:
                run.append(row)
                continue
            placed = [links[member] for member in run if member in links]
            for member in run if placed else ():
                links[member] = Link(member, min(placed, key=lambda link: abs(link.row - member)).line, False)
            run = []
        return Snapshot(text, tuple(links[row] for row in sorted(links)))

    def with_paths(
        self, lowered: Iterable[str], rules: Sequence[PathRule], spaces: Mapping[str, str]
    ) -> tuple[TileOperation, ...]:
        """`lowered` is the IR after tile operations were lowered, at one or more points."""
        rows: dict[TileOperation, list[str]] = {operation: [] for operation in self._operations}
        for text in lowered:
            for row in text.split("\n"):
                for operation in self.matching(row):
                    rows[operation].append(row)

        def path(operation: TileOperation) -> str | None:
            for rule in rules:
                if rule.kind == operation.kind and any(
                    re.search(rule.pattern, row) for row in rows[operation]
                ):
                    return rule.path
            return _plain_copy(operation, spaces) if operation.kind == "copy" and rows[operation] else None

        return tuple(replace(operation, path=path(operation)) for operation in self._operations)

    def _buffers_in(self, row: str) -> set[str]:
        words = set(_WORD.findall(row))
        return self._names & {word if word in self._names else _SUFFIX.sub("", word) for word in words}

    @staticmethod
    def _fits(operation: TileOperation, named: set[str], row: str) -> bool:
        own = {*operation.reads, *operation.writes}
        if operation.kind == "gemm":
            # A matrix instruction names its accumulator, and its operands only through descriptors.
            return own <= named or bool(
                _MULTIPLY.search(row) and named & set(operation.writes) and named <= own
            )
        if operation.kind == "reduce":
            return named >= own or ("AllReduce" in row and bool(named & set(operation.writes)))
        return own == named or (len(own) > 1 and own <= named)

    def _guess(self, row: str) -> int | None:
        fits = self.matching(row)
        if _MULTIPLY.search(row):
            fits = [operation for operation in fits if operation.kind == "gemm"] or fits
        lines = {operation.line for operation in fits}
        return lines.pop() if len(lines) == 1 else None


def _plain_copy(operation: TileOperation, spaces: Mapping[str, str]) -> str:
    source, destination = (
        spaces.get(names[-1]) if names else None for names in (operation.reads, operation.writes)
    )
    if source == "registers":
        return "move" if destination == "registers" else "store"
    return "load" if destination == "registers" else "load + store"


def stages_of(buffer: TileBuffer, pipelined: str) -> int:
    """Pipelining gives a buffer a new first dimension. `pipelined` is IR from before layouts reshape it."""
    match = re.search(
        rf"^\s*{re.escape(buffer.name)}(?:_\d+)? = T\.\w*alloc_buffer\(\(([\d, ]+)\)", pipelined, re.MULTILINE
    )
    sizes = [size for size in buffer.shape if isinstance(size, int)]
    if not match or len(sizes) != len(buffer.shape) or not math.prod(sizes):
        return 1
    return max(1, math.prod(map(int, re.findall(r"\d+", match[1]))) // math.prod(sizes))
