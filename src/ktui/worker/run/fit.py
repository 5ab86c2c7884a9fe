"""Whether a kernel that compiles can also be launched. It loads without torch, for both ends of the link."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class LaunchLimits:
    """What one block, and one grid, may take on a target. A limit that is `None` or missing is not known."""

    target: str
    memory_bytes: Mapping[str, int] = field(default_factory=dict)
    threads: int | None = None
    registers: int | None = None
    """Of all the threads of a block together."""
    grid: Sequence[int] = ()

    def refusal(
        self,
        memory_bytes: Mapping[str, int],
        threads: int | None = None,
        registers: int | None = None,
        grid: Sequence[int | str] = (),
    ) -> str:
        """Why a launch would fail, or nothing. `registers` are those of one thread."""
        for memory, limit in self.memory_bytes.items():
            if (used := memory_bytes.get(memory, 0)) > limit:
                return f"It needs {_kib(used)} of {memory} memory; {self.target} has {_kib(limit)}."
        if threads and self.threads and threads > self.threads:
            return f"It needs {threads:,} threads in a block; {self.target} allows {self.threads:,}."
        if threads and registers and self.registers and threads * registers > self.registers:
            needed = f"{registers} registers for each of {threads:,} threads"
            return f"It needs {needed}; {self.target} has {self.registers:,} for a block."
        for axis, blocks, limit in zip("xyz", grid, self.grid, strict=False):
            if isinstance(blocks, int) and blocks > limit:
                return f"Its grid has {blocks:,} blocks in {axis}; {self.target} allows {limit:,}."
        return ""


def memory_of(scope: str, memories: Mapping[str, str]) -> str | None:
    """The memory that holds an IR scope, by the longest of the prefixes in `memories`."""
    prefixes = [prefix for prefix in memories if scope.startswith(prefix)]
    return memories[max(prefixes, key=len)] if prefixes else None


def bytes_by_memory(scopes: Mapping[str, int], memories: Mapping[str, str]) -> dict[str, int]:
    used: dict[str, int] = {}
    for scope, size in scopes.items():
        if memory := memory_of(scope, memories):
            used[memory] = used.get(memory, 0) + size
    return used


def _kib(size: int) -> str:
    return f"{round(size / 1024, 2):g} KiB"
