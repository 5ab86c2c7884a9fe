"""One kernel's instructions, ready to be checked or run."""

import functools
import itertools
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from ktui.vendors.amd.assembly.flow import Block, Loop, build_blocks, nest_loops
from ktui.vendors.amd.assembly.launch import Launch, Launches
from ktui.vendors.amd.assembly.modes import Modes, follow_modes
from ktui.vendors.amd.assembly.source.records import Source, Statement
from ktui.vendors.amd.isa import Arch, Instruction
from ktui.vendors.amd.isa.effects import Effects, effects_of, with_high_bits

UNNAMED = "(unnamed)"


@dataclass(frozen=True)
class Decoded:
    instructions: list[Instruction]
    """With their real VGPR numbers."""
    effects: list[Effects]
    modes: list[Modes]
    blocks: list[Block]


class Code:
    """Indexes count from the kernel's first instruction. Nothing is worked out until it is asked for."""

    def __init__(
        self, name: str, source: Source, span: range, arch: Arch, launch: Launch, entry_mode: int
    ) -> None:
        self.name = name
        self.path = source.path
        self.span = span
        """Its indexes among the source's statements."""
        self.statements: Sequence[Statement] = source.statements[span.start : span.stop]
        self.arch = arch
        self.launch = launch
        self._labels = source.labels
        self._entry_mode = entry_mode

    @functools.cached_property
    def decoded(self) -> Decoded:
        start, stop = self.span.start, self.span.stop
        written = [statement.instruction for statement in self.statements]
        labels = {name: index - start for name, index in self._labels.items() if start <= index <= stop}
        blocks = build_blocks(written, labels)
        modes = follow_modes(written, blocks, self.arch, self._entry_mode)
        known: dict[tuple[str, int | None], tuple[Instruction, Effects]] = {}
        instructions, effects = [], []
        for instruction, mode in zip(written, modes, strict=True):
            key = (instruction.text, mode.high_bits)
            if (entry := known.get(key)) is None:
                real = with_high_bits(instruction, mode.high_bits) if mode.high_bits else instruction
                entry = known[key] = (real, effects_of(real, self.launch.wave_size))
            instructions.append(entry[0])
            effects.append(entry[1])
        return Decoded(instructions, effects, modes, blocks)

    @functools.cached_property
    def order(self) -> list[Block | Loop]:
        return nest_loops(self.decoded.blocks)

    def line(self, index: int) -> int:
        return self.statements[index].line

    def written_at(self, index: int) -> str | None:
        """`FILE:LINE`, if it comes from a macro or an included file."""
        _, line, written = self.statements[index]
        is_here = (written.file, written.number) == (self.path, line)
        return None if is_here else f"{posixpath.basename(written.file)}:{written.number}"

    def place(self, index: int) -> str:
        written_at = self.written_at(index)
        return f"line {self.line(index)}" + (f" ({written_at})" if written_at else "")


def split_kernels(source: Source, arch: Arch, entry_mode: int) -> list[Code]:
    """Each kernel and function. Code that belongs to none is one too."""
    launches = Launches(source, arch)
    names = (source.functions | launches.by_name.keys()) & source.labels.keys()
    starts = {source.labels[name]: name for name in sorted(names, key=launches.by_name.__contains__)}
    end = len(source.statements)
    if any(s.instruction.name[0] != "." for s in source.statements[: min(starts, default=end)]):
        starts[0] = next((name for name, index in source.labels.items() if index == 0), UNNAMED)
    edges = [*sorted(starts), end]
    return [
        Code(starts[start], source, range(start, stop), arch, launches.of(starts[start]), entry_mode)
        for start, stop in itertools.pairwise(edges)
        if start < stop
    ]
