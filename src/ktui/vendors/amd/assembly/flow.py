"""A kernel's basic blocks and loops."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import TypeVar

from ktui.vendors.amd.assembly.source.expressions import NAME
from ktui.vendors.amd.isa import Instruction
from ktui.vendors.amd.isa.classes import JUMPS

S = TypeVar("S")

CALLS = ("s_swappc", "s_swap_pc", "s_call")
LOOP_NESTING_LIMIT = 32
_COMPUTED_JUMPS = ("s_setpc", "s_set_pc", "s_add_pc")
_LONG_JUMP_REACH, _SIGNED_JUMP_REACH = 6, 16
_SEARCHED_BLOCKS = 256
_NAMES = re.compile(NAME)


@dataclass(eq=False)
class Block:
    start: int
    end: int
    taken: "Block | None" = None
    next: "Block | None" = None
    """Where control falls through to."""
    rank: int = -1
    """Its place in reverse postorder; -1 if nothing reaches it."""
    lost: bool = False
    """It ends in a jump whose target is not known."""

    @property
    def successors(self) -> list["Block"]:
        return [block for block in (self.taken, self.next) if block is not None]


@dataclass(eq=False)
class Loop:
    body: list["Block | Loop"]
    """In order, the header first."""
    blocks: list[Block] = field(default_factory=list)


def build_blocks(instructions: Sequence[Instruction], labels: Mapping[str, int]) -> list[Block]:
    """All blocks in source order, the entry first. `labels` gives indexes into `instructions`."""
    count = len(instructions)
    jumps = {
        index: _target(instructions, index, labels)
        for index, instruction in enumerate(instructions)
        if instruction.name.startswith(JUMPS) and not instruction.name.startswith(CALLS)
    }
    starts = {0, *(index + 1 for index in jumps), *(t for t in jumps.values() if t is not None)}
    edges = [*sorted(start for start in starts if start < count), count]
    blocks = {start: Block(start, end) for start, end in itertools.pairwise(edges)}
    for block in blocks.values():
        name = instructions[block.end - 1].name
        if block.end - 1 not in jumps or name.startswith("s_cbranch"):
            block.next = blocks.get(block.end)
        if block.end - 1 in jumps and not name.startswith("s_endpgm"):
            target = jumps[block.end - 1]
            block.taken, block.lost = None if target is None else blocks.get(target), target is None
    if blocks:
        rank_blocks(blocks[0])
    return list(blocks.values())


def rank_blocks(entry: Block) -> list[Block]:
    """Numbers those that `entry` reaches, and returns them in that order."""
    ranked = list(_postorder(entry, set()))[::-1]
    for rank, block in enumerate(ranked):
        block.rank = rank
    return ranked


def _target(instructions: Sequence[Instruction], index: int, labels: Mapping[str, int]) -> int | None:
    jump = instructions[index]
    if not jump.name.startswith(_COMPUTED_JUMPS):
        return labels.get(jump.operands[-1].text.strip('"')) if jump.operands else None
    # A long jump adds the distance to a label onto the program counter, with a case for each sign in Tensile.
    recent = instructions[max(0, index - _SIGNED_JUMP_REACH) : index + 1]
    reads_counter = any(
        other.name.startswith(("s_getpc", "s_get_pc")) and other.operands == jump.operands for other in recent
    )
    for instruction in reversed(recent if reads_counter else recent[-_LONG_JUMP_REACH - 1 :]):
        if instruction.name.startswith(("s_add", "s_mov")):
            for operand in instruction.operands:
                for name in _NAMES.findall(operand.text) if operand.kind == "other" else ():
                    if name in labels:
                        return labels[name]
    return None


def _postorder(entry: Block, seen: set[Block]) -> Iterator[Block]:
    seen.add(entry)
    stack = [(entry, iter(entry.successors))]
    while stack:
        block = next((block for block in stack[-1][1] if block not in seen), None)
        if block is None:
            yield stack.pop()[0]
        else:
            seen.add(block)
            stack.append((block, iter(block.successors)))


def nest_loops(blocks: Sequence[Block]) -> list[Block | Loop]:
    """The reachable blocks in an order that only the way back to a loop's header goes against."""
    reachable = sorted((block for block in blocks if block.rank >= 0), key=lambda block: block.rank)
    predecessors: dict[Block, list[Block]] = {block: [] for block in reachable}
    for block in reachable:
        for successor in block.successors:
            predecessors[successor].append(block)

    def nest(members: list[Block], depth: int) -> list[Block | Loop]:
        free, order = set(members), list[Block | Loop]()
        for block in _reverse_postorder(members):
            if block not in free:
                continue
            free.remove(block)
            component = [block]
            for member in component:
                found = [other for other in dict.fromkeys(predecessors[member]) if other in free]
                free.difference_update(found)
                component += found
            if len(component) == 1 and block not in block.successors:
                order.append(block)
                continue
            header, *rest = sorted(component, key=lambda member: member.rank)
            inner = nest(rest, depth + 1) if depth < LOOP_NESTING_LIMIT else rest
            order.append(Loop([header, *inner], [header, *rest]))
        return order

    return nest(reachable, 0)


def _reverse_postorder(members: list[Block]) -> list[Block]:
    inside = set(members)
    seen = {other for block in members for other in block.successors if other not in inside}
    order = [found for block in members if block not in seen for found in _postorder(block, seen)]
    return order[::-1]


def instructions_between(blocks: Sequence[Block], first: int, second: int) -> int:
    """The fewest that run after `first` and before `second`; 0 if no path of a few blocks joins them."""
    origin, goal = (
        blocks[bisect.bisect(blocks, index, key=lambda block: block.start) - 1] for index in (first, second)
    )
    if origin is goal and first < second:
        return second - first - 1
    # Each block with the distance to its end.
    queue, seen = [(origin.end - first - 1, origin.start, origin)], {origin}
    while queue and len(seen) < _SEARCHED_BLOCKS:
        distance, _, block = heappop(queue)
        if goal in block.successors:
            return distance + second - goal.start
        for successor in set(block.successors) - seen:
            seen.add(successor)
            heappush(queue, (distance + successor.end - successor.start, successor.start, successor))
    return 0


def flow_forward(
    blocks: Sequence[Block], entry: S, run: Callable[[Block, S], S], merge: Callable[[S, S], S]
) -> dict[Block, S]:
    """The state at the start of each reachable block, once no path changes it further."""
    states = {blocks[0]: entry} if blocks else {}
    by_rank = {block.rank: block for block in blocks}
    queue, queued = [0] * len(states), {0}
    while queue:
        block = by_rank[heappop(queue)]
        queued.remove(block.rank)
        after = run(block, states[block])
        for successor in block.successors:
            merged = merge(states[successor], after) if successor in states else after
            if successor not in states or merged != states[successor]:
                states[successor] = merged
                if successor.rank not in queued:
                    queued.add(successor.rank)
                    heappush(queue, successor.rank)
    return states
