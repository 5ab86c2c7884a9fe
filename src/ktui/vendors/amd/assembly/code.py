"""One kernel's instructions, ready to be checked or run."""

import functools
import itertools
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ktui.model.assembly import Problem
from ktui.vendors.amd.assembly.accesses import Shape, finds_lds, shapes_of
from ktui.vendors.amd.assembly.flow import Block, Loop, nest_loops
from ktui.vendors.amd.assembly.jumps import Jumps
from ktui.vendors.amd.assembly.launch import Launch, Launches
from ktui.vendors.amd.assembly.modes import Modes, follow_modes
from ktui.vendors.amd.assembly.shape import reads_other_axes
from ktui.vendors.amd.assembly.source.records import Source, Statement
from ktui.vendors.amd.isa import Arch, Instruction
from ktui.vendors.amd.isa.effects import Effects, effects_of, with_high_bits

T = TypeVar("T")

UNNAMED = "(unnamed)"


@dataclass(frozen=True)
class Decoded:
    instructions: list[Instruction]
    """With their real VGPR numbers."""
    effects: list[Effects]
    modes: list[Modes]
    blocks: list[Block]
    distinct: list[tuple[Instruction, Effects]]
    """Unrolled code repeats itself, so what depends only on an instruction is worked out for these."""
    numbers: list[int]
    """Of each instruction among the distinct ones."""

    def each(self, function: Callable[[Instruction, Effects], T]) -> list[T]:
        """The function's result for every instruction."""
        results = list(itertools.starmap(function, self.distinct))
        return [results[number] for number in self.numbers]

    def where(self, test: Callable[[Instruction], object]) -> list[int]:
        """The indexes of the instructions that pass a test."""
        passed = {number for number, (instruction, _) in enumerate(self.distinct) if test(instruction)}
        return [index for index, number in enumerate(self.numbers) if number in passed] if passed else []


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
        self.statements: Sequence[Statement] = list(
            itertools.chain.from_iterable(source.statements[span.start : span.stop] for span in spans)
        )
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
        spans, places = list(self._spans), self._source.places
        functions = [function for function in functions if self.span.start not in function]
        for span in spans:
            reached = {places[index] for index in span if index in places}
            spans += [f for f in functions if f not in spans and any(place in f for place in reached)]
        return Code(self.name, self._source, spans, self.arch, self.launch, self._entry_mode, True)

    def _jumps(self, written: Sequence[Instruction]) -> Jumps:
        spans, places = self._spans, self._source.places
        indexes = dict(zip(itertools.chain(*spans), itertools.count())) if places else {}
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
        keys = [
            (found.text, mode.high_bits) if mode.high_bits else found.text
            for found, mode in zip(written, modes, strict=True)
        ]
        last_uses = dict(zip(keys, itertools.count()))
        real = [with_high_bits(written[index], modes[index].high_bits or 0) for index in last_uses.values()]
        effects = [effects_of(instruction, self.launch.wave_size) for instruction in real]
        numbers = list(map(dict(zip(last_uses, itertools.count())).__getitem__, keys))
        return Decoded(
            instructions=[real[number] for number in numbers],
            effects=[effects[number] for number in numbers],
            modes=modes,
            blocks=blocks,
            distinct=list(zip(real, effects, strict=True)),
            numbers=numbers,
        )

    @functools.cached_property
    def shapes(self) -> dict[int, tuple[Shape, ...]]:
        """By the index of each instruction that touches LDS or global memory."""
        return {index: own for index, own in enumerate(self.decoded.each(shapes_of)) if own}

    @functools.cached_property
    def lds_shapes(self) -> dict[int, tuple[Shape]]:
        """Of the accesses that may reach LDS. Flat ones can if the code finds out where it lies."""
        found = {i: (shape,) for i, both in self.shapes.items() for shape in both if shape.space == "lds"}
        flat = self.decoded.where(lambda instruction: instruction.name.startswith("flat_"))
        handed = {
            argument.offset for argument in self.launch.arguments if argument.kind == "hidden_shared_base"
        }
        if flat and self.decoded.where(lambda instruction: finds_lds(instruction, handed)):
            found |= {i: (self.shapes[i][0]._replace(space="lds"),) for i in flat if i in self.shapes}
        return found

    def starting_at(self, index: int) -> "Code":
        """The kernel as it runs from a later entry."""
        spans = [self.span[index:], self.span[:index]]
        return Code(self.name, self._source, spans, self.arch, self.launch, self._entry_mode)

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

    def problem_at(self, index: int, problem: Problem) -> Problem:
        """The problem with the place and the text of an instruction filled in."""
        text, written_at = self.statements[index].instruction.text, self.written_at(index)
        return replace(
            problem, line=self.line(index), instruction=text, kernel=self.name, written_at=written_at
        )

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
