"""Whether a kernel that compiles can also be launched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class LaunchLimits:
    """What one block, and one grid, may take on a target. A limit that is `None` or missing is not known."""

    target: str
    memory_bytes: Mapping[str, int] = field(default_factory=dict)
    threads: int | None = None
    registers: int | None = None
    """Of all the threads of a block together."""
    grid: tuple[int, ...] = ()

    def less(self, reserved: Mapping[str, int]) -> "LaunchLimits":
        """Returns the limits that are left once the runtime has kept `reserved` bytes of each memory."""
        left = {memory: limit - reserved.get(memory, 0) for memory, limit in self.memory_bytes.items()}
        return replace(self, memory_bytes=left)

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


def _kib(size: int) -> str:
    return f"{round(size / 1024, 2):g} KiB"
