"""A kernel's basic blocks and loops."""

import bisect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import TypeVar

S = TypeVar("S")

LOOP_NESTING_LIMIT = 6
_SEARCHED_BLOCKS = 256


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
    """It ends in a jump whose target is not known, or in a call that is not followed."""
    others: tuple["Block", ...] = ()
    """Where a call or a jump through a pointer may lead."""

    @property
    def successors(self) -> list["Block"]:
        return [block for block in (self.taken, self.next, *self.others) if block is not None]


@dataclass(eq=False)
class Loop:
    body: list["Block | Loop"]
    """In order, the header first."""
    blocks: list[Block] = field(default_factory=list)
    is_tangle: bool = False
    """Its inner loops nest or overlap too deeply to be run trip by trip, so `body` has only blocks."""


def predecessors_of(blocks: Sequence[Block]) -> dict[Block, list[Block]]:
    predecessors: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in block.successors:
            predecessors[successor].append(block)
    return predecessors


def rank_blocks(entry: Block) -> list[Block]:
    """Numbers those that `entry` reaches, and returns them in that order."""
    ranked = list(_postorder(entry, set()))[::-1]
    for rank, block in enumerate(ranked):
        block.rank = rank
    return ranked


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
    predecessors = predecessors_of(reachable)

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
            inner = nest(rest, depth + 1) if depth < LOOP_NESTING_LIMIT else None
            if inner is None or any(isinstance(item, Loop) and item.is_tangle for item in inner):
                order.append(Loop([header, *rest], [header, *rest], is_tangle=True))
            else:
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


class Worklist:
    """Blocks that must be looked at again, in sweeps over their ranks.

    A block behind the sweep waits for the next one. Going back at once would run the rest of an outer loop
    again for each of its inner ones.
    """

    def __init__(self, blocks: Iterable[Block], backwards: bool = False) -> None:
        self._direction = -1 if backwards else 1
        self._position = (0, -math.inf)
        self._queue: list[tuple[int, int]] = []
        self._waiting: dict[int, Block] = {}
        for block in blocks:
            self.add(block)

    def add(self, block: Block) -> None:
        rank, (sweep, reached) = block.rank * self._direction, self._position
        if rank not in self._waiting:
            self._waiting[rank] = block
            heappush(self._queue, (sweep if rank > reached else sweep + 1, rank))

    def __iter__(self) -> Iterator[Block]:
        while self._queue:
            self._position = _, rank = heappop(self._queue)
            yield self._waiting.pop(rank)


def flow_forward(
    blocks: Sequence[Block], entry: S, run: Callable[[Block, S], S], merge: Callable[[S, S], S]
) -> dict[Block, S]:
    """The state at the start of each reachable block, once no path changes it further."""
    states = {blocks[0]: entry} if blocks else {}
    waiting = Worklist(states)
    for block in waiting:
        after = run(block, states[block])
        for successor in block.successors:
            merged = merge(states[successor], after) if successor in states else after
            if successor not in states or merged != states[successor]:
                states[successor] = merged
                waiting.add(successor)
    return states
