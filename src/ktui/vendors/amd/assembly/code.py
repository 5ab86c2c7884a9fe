"""One kernel's instructions, ready to be checked or run."""

import functools
import itertools
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from ktui.vendors.amd.assembly.flow import Block, Loop, nest_loops
from ktui.vendors.amd.assembly.jumps import Jumps
from ktui.vendors.amd.assembly.launch import Launch, Launches
from ktui.vendors.amd.assembly.modes import Modes, follow_modes
from ktui.vendors.amd.assembly.shape import reads_other_axes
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
        self,
        name: str,
        source: Source,
        spans: Sequence[range],
        arch: Arch,
        launch: Launch,
        entry_mode: int,
        follows_calls: bool = False,
    ) -> None:
        """`spans` are indexes among the source's statements: its own, then those of what it calls."""
        self.name = name
        self.path = source.path
        self.span = spans[0]
        self.statements: Sequence[Statement] = [
            statement for span in spans for statement in source.statements[span.start : span.stop]
        ]
        self.arch = arch
        self.launch = launch
        self._source = source
        self._spans = spans
        self._entry_mode = entry_mode
        self._follows_calls = follows_calls

    def with_callees(self, functions: Sequence[range]) -> "Code":
        """The code as it runs, with those of `functions` that it calls or jumps to."""
        if not any(block.lost for block in self.decoded.blocks):
            return self
        spans, places = [self.span], self._source.places
        for span in spans:
            reached = {places[index] for index in span if index in places}
            spans += [f for f in functions if f not in spans and any(place in f for place in reached)]
        return Code(self.name, self._source, spans, self.arch, self.launch, self._entry_mode, True)

    def _jumps(self, written: Sequence[Instruction]) -> Jumps:
        spans, places = self._spans, self._source.places
        indexes = dict(zip(itertools.chain(*spans), itertools.count()))
        # Hand-written code may branch to its very end.
        indexes.setdefault(self.span.stop, len(written))
        own = {
            indexes[number]: indexes[places[number]]
            for number in indexes.keys() & places.keys()
            if places[number] in indexes and indexes[number] < len(written)
        }
        return Jumps(written, own, set(itertools.accumulate(map(len, spans))))

    @functools.cached_property
    def decoded(self) -> Decoded:
        written = [statement.instruction for statement in self.statements]
        jumps = self._jumps(written)
        blocks = jumps.with_calls_followed() if self._follows_calls else jumps.blocks()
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

    @functools.cached_property
    def needs_shape(self) -> bool:
        """Whether it reads `tid.y` or `tid.z`, and nothing says how its workgroup is shaped."""
        if self.launch.states_shape or self.launch.thread_axes == 1 or not self.launch.is_kernel:
            return False
        decoded = self.decoded
        return reads_other_axes(decoded.instructions, decoded.effects, decoded.blocks, self.arch)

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
        Code(starts[start], source, [range(start, stop)], arch, launches.of(starts[start]), entry_mode)
        for start, stop in itertools.pairwise(edges)
        if start < stop
    ]
