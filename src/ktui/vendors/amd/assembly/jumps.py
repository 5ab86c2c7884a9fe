"""Where branches, long branches and calls lead."""

import re
from collections.abc import Mapping, Sequence

from ktui.vendors.amd.assembly.flow import Block, predecessors_of, rank_blocks
from ktui.vendors.amd.assembly.source.expressions import NAME
from ktui.vendors.amd.isa import Instruction
from ktui.vendors.amd.isa.classes import CALLS, COMPUTED_JUMPS, JUMPS, READS_PC
from ktui.vendors.amd.isa.effects import effects_of
from ktui.vendors.amd.isa.instruction import TAKES_A_LABEL, indexes_named

CALL_DEPTH_LIMIT = 8
COPY_LIMIT = 200_000
"""Blocks that following calls may make. Further calls are not followed."""

_REACH = 16
"""Instructions between an `s_getpc_b64` and the last one that completes its address."""
_NAMES = re.compile(NAME)
_SUMS = ("s_add", "s_sub")
_MAY_NAME_A_PLACE = (*TAKES_A_LABEL, *_SUMS, "s_mov")

_Frame = tuple[int, int]
"""Where a call returns to, and the first register of its return address."""


def named_places(instructions: Sequence[Instruction], labels: Mapping[str, int]) -> dict[int, int]:
    """For each instruction that branches to a place in the code or adds the distance to one, that place."""
    places = {}
    for index in indexes_named(instructions, _MAY_NAME_A_PLACE):
        instruction = instructions[index]
        if instruction.name.startswith(TAKES_A_LABEL):
            names = [operand.text.strip('"') for operand in instruction.operands[-1:]]
        else:
            texts = [operand.text for operand in instruction.operands if operand.kind == "other"]
            names = _NAMES.findall(" ".join(texts))
        # A distance is the difference of two labels, in either order. One marks where the PC was read.
        found = [labels[name] for name in names if name in labels]
        if len(found) > 1:
            found = [place for place in found if not _is_origin(instructions, place)] or found
        if found:
            places[index] = found[0]
    return places


def _is_origin(instructions: Sequence[Instruction], place: int) -> bool:
    return any(other.name.startswith(READS_PC) for other in instructions[max(0, place - 1) : place + 1])


class Jumps:
    def __init__(
        self, instructions: Sequence[Instruction], places: Mapping[int, int], ends: set[int]
    ) -> None:
        """`ends` has the index past each function, to which control does not fall through."""
        self._instructions = instructions
        self._places = places
        self._ends = ends
        self._pointers: dict[tuple[Block, int], frozenset[int | None]] = {}
        self._jumps = set(indexes_named(instructions, JUMPS))

    def blocks(self) -> list[Block]:
        """All blocks in source order, the entry first. A call falls through."""
        count = len(self._instructions)
        starts = {0, *(index + 1 for index in self._jumps), *self._places.values(), *self._ends}
        edges = sorted(start for start in starts if start < count)
        blocks = {start: Block(start, end) for start, end in zip(edges, [*edges[1:], count], strict=False)}
        for block in blocks.values():
            last = block.end - 1
            name = self._instructions[last].name
            if block.end not in self._ends and (
                last not in self._jumps or name.startswith(("s_cbranch", *CALLS))
            ):
                block.next = blocks.get(block.end)
            if last in self._jumps and not name.startswith(("s_endpgm", *CALLS)):
                target = self._target(last)
                block.taken, block.lost = None if target is None else blocks.get(target), target is None
            elif name.startswith(CALLS):
                block.lost = True
        if blocks:
            rank_blocks(blocks[0])
        return list(blocks.values())

    def with_calls_followed(self) -> list[Block]:
        """The reachable blocks, with a copy of a function's for each call, so that it returns only there."""
        plain = self.blocks()
        by_start, predecessors = {block.start: block for block in plain}, predecessors_of(plain)
        copies: dict[tuple[int, tuple[_Frame, ...]], Block] = {}
        waiting: list[tuple[Block, tuple[_Frame, ...]]] = []

        def copy_at(start: int, stack: tuple[_Frame, ...]) -> Block | None:
            if start in by_start and (start, stack) not in copies:
                copies[start, stack] = Block(start, by_start[start].end)
                waiting.append((by_start[start], stack))
            return copies.get((start, stack))

        entry = copy_at(0, ())
        while waiting:
            block, stack = waiting.pop()
            copy, jump = copies[block.start, stack], self._instructions[block.end - 1]
            targets = self._targets(block, predecessors) if block.lost else frozenset({None})
            is_call = jump.name.startswith(CALLS)
            register = jump.operands[0].first if jump.operands else -1
            if is_call and (len(stack) >= CALL_DEPTH_LIMIT or len(copies) > COPY_LIMIT):
                targets = frozenset({None})
            if None not in targets:
                inner = (*stack, (block.end, register)) if is_call else stack
                reached = (copy_at(target, inner) for target in sorted(t for t in targets if t is not None))
                copy.others = tuple(filter(None, reached))
            elif stack and jump.name.startswith(COMPUTED_JUMPS) and block.lost and register == stack[-1][1]:
                copy.taken = copy_at(stack[-1][0], stack[:-1])
            else:
                copy.taken = block.taken and copy_at(block.taken.start, stack)
                copy.next = block.next and copy_at(block.next.start, stack)
                copy.lost = block.lost
        return sorted(rank_blocks(entry), key=lambda block: block.start) if entry else []

    def _target(self, index: int) -> int | None:
        jump = self._instructions[index]
        if index in self._places or jump.name.startswith(TAKES_A_LABEL) or not jump.operands:
            return self._places.get(index)
        return self._address_before(index, jump.operands[-1].first)

    def _address_before(self, end: int, register: int) -> int | None:
        """The place whose address the instructions just before `end` leave in a pair of registers."""
        distances: dict[int, int | None] = {}
        place = None
        for index in range(end - 1, max(-1, end - 1 - _REACH), -1):
            found = self._instructions[index]
            if found.name.startswith(READS_PC) and found.operands and found.operands[0].first == register:
                break
        else:
            return None
        for earlier in range(max(0, index - _REACH), end):
            found = self._instructions[earlier]
            if not (effects_of(found).results and found.operands) or found.name.startswith(READS_PC):
                continue
            result, sources = found.operands[0].first, found.operands[1:]
            registers = [o.first for o in sources if o.kind == "register" and o.first != register]
            named = self._places.get(earlier, distances.get(registers[0]) if len(registers) == 1 else None)
            if result != register:
                distances[result] = named
            elif earlier > index:
                if named is None or not found.name.startswith(_SUMS):
                    return None
                place = named
        return place

    def _targets(self, block: Block, predecessors: Mapping[Block, list[Block]]) -> frozenset[int | None]:
        """Of the jump or call that ends `block`, on any path. `None` stands for one that is not known."""
        last = block.end - 1
        jump = self._instructions[last]
        if last in self._places or not jump.operands or jump.operands[-1].kind != "register":
            return frozenset({self._places.get(last)})
        return self._held(block, last, jump.operands[-1].first, predecessors, 0)

    def _held(
        self, block: Block, end: int, register: int, predecessors: Mapping[Block, list[Block]], depth: int
    ) -> frozenset[int | None]:
        """The addresses that a pair of registers may hold before the instruction at `end`."""
        found: set[int | None] = set()
        waiting, seen = [(block, end)], set()
        while waiting:
            current, stop = waiting.pop()
            writer = self._last_writer(current.start, stop, register)
            if writer is not None:
                setter = self._instructions[writer]
                source = setter.operands[-1]
                if setter.name == "s_mov_b64" and source.kind == "register" and depth < CALL_DEPTH_LIMIT:
                    found |= self._held(current, writer, source.first, predecessors, depth + 1)
                else:
                    found.add(self._address_before(writer + 1, register))
            elif (current, register) in self._pointers:
                found |= self._pointers[current, register]
            elif not predecessors[current]:
                found.add(None)
            else:
                waiting += [
                    (earlier, earlier.end) for earlier in predecessors[current] if earlier not in seen
                ]
                seen.update(predecessors[current])
        if self._last_writer(block.start, end, register) is None:
            self._pointers[block, register] = frozenset(found)
        return frozenset(found or {None})

    def _last_writer(self, start: int, stop: int, register: int) -> int | None:
        for index in range(stop - 1, start - 1, -1):
            found = self._instructions[index]
            if found.operands and found.operands[0].bits >> register & 1 and effects_of(found).results:
                return index
        return None
