"""A second opinion on a removed wait: runs random paths one by one, with every operation as slow as can be.

It shares the decoding of instructions with the checks, and none of their analysis. It also assumes less: a
memory instruction's sources count as read only after a `vm_vsrc` wait, or once it has itself finished.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from ktui.vendors.amd.assembly.code import Code, split_kernels
from ktui.vendors.amd.assembly.source.reader import read_source
from ktui.vendors.amd.isa import counters_of, find_arch, wait_limits
from ktui.vendors.amd.isa.registers import VECTOR_BITS

_PATHS = 40
_BLOCKS_IN_A_PATH = 100


@dataclass
class _Running:
    unit: str
    writes: int
    unread: int
    counters: set[str]


def hazardous_lines(assembly: str, line: int) -> set[int]:
    """Those in the function around `line` that use a register of an unfinished memory instruction."""
    source, chance = read_source(assembly), random.Random(0)
    code = next(code for code in split_kernels(source, find_arch(source.target), 0) if code.line(-1) >= line)
    return {found for _ in range(_PATHS) for found in _replay(code, chance)}


def _replay(code: Code, chance: random.Random) -> Iterator[int]:
    decoded, block, running = code.decoded, code.decoded.blocks[0], []
    for _ in range(_BLOCKS_IN_A_PATH):
        for index in range(block.start, block.end):
            instruction, (reads, writes, _) = decoded.instructions[index], decoded.effects[index]
            unit = instruction.name.partition("_")[0]
            for counter, limit in wait_limits(instruction, code.arch).items():
                running = _wait(running, counter, limit)
            for earlier in running:
                in_order = unit == earlier.unit != "s" and (unit == "ds" or code.arch.major < 12)
                if earlier.writes & (reads if in_order else reads | writes) or earlier.unread & writes:
                    yield code.line(index)
            if counters := counters_of(instruction, code.arch):
                unread = reads & VECTOR_BITS if decoded.modes[index].dependency else 0
                running.append(_Running(unit, writes, unread, set(counters)))
        if not block.successors:
            break
        block = chance.choice(block.successors)


def _wait(running: list[_Running], counter: str, limit: int) -> list[_Running]:
    """An operation is covered once `limit` later ones have entered its own queue."""
    later: dict[str, int] = {}
    for operation in reversed(running):
        if counter == "vm_vsrc" and operation.unit != "s":
            queue = "ds" if operation.unit == "ds" else "memory"
            operation.unread *= later.get(queue, 0) < limit
        elif counter in operation.counters:
            queue = "scalar" if operation.unit == "s" else "vector"
            if limit == 0 or (queue == "vector" and later.get(queue, 0) >= limit):
                operation.counters.remove(counter)
        else:
            continue
        later[queue] = later.get(queue, 0) + 1
    return [operation for operation in running if operation.counters]
