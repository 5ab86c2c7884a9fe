"""The peak of a kernel's register pressure, the values that make it, and what would gain a wave."""

import itertools
from collections.abc import Iterator

from ktui.model.pressure import LiveValue, Pressure, RegisterFile, Relief


def counts_at(pressure: Pressure, index: int) -> tuple[int, ...] | None:
    """For each of the files."""
    live = pressure.live[index]
    return None if live is None else tuple(file.within(live).bit_count() for file in pressure.files)


def per_thread(pressure: Pressure) -> list[int]:
    """At each instruction, the live registers of the kinds that limit the occupancy."""
    mask = sum((1 << file.size) - 1 << file.first for file in pressure.files if file.is_per_thread)
    return [((live or 0) & mask).bit_count() for live in pressure.live]


def peak_of(pressure: Pressure) -> int:
    """The first instruction with the most."""
    totals = per_thread(pressure)
    return totals.index(max(totals))


def values_at(pressure: Pressure, index: int) -> list[LiveValue]:
    """The live registers, grouped by where they were written, in the order of their numbers."""
    definitions = _definitions(pressure, index)
    values = []
    for file in pressure.files:
        groups: dict[tuple[int, ...], list[int]] = {}
        for number in _numbers(file.within(pressure.live[index] or 0)):
            bit = 1 << file.first + number
            writers = tuple(sorted(writer for writer, registers in definitions.items() if registers & bit))
            groups.setdefault(writers, []).append(number)
        values += [LiveValue(_names(file, own), len(own), writers) for writers, own in groups.items()]
    return values


def _definitions(pressure: Pressure, index: int) -> dict[int, int]:
    """By instruction, the registers whose value at `index` may be its own. Searches back along every path."""
    found: dict[int, int] = {}
    searched: dict[int, int] = {}
    waiting = [(index, pressure.live[index] or 0)]
    while waiting:
        position, wanted = waiting.pop()
        while wanted := wanted & ~searched.get(position, 0):
            searched[position] = searched.get(position, 0) | wanted
            if written := pressure.writes[position] & wanted:
                found[position] = found.get(position, 0) | written
                wanted &= ~written
            if position in pressure.arrivals or position == 0:
                waiting += [(earlier, wanted) for earlier in pressure.arrivals.get(position, ())]
                break
            position -= 1
    return found


def _numbers(registers: int) -> Iterator[int]:
    return (number for number in range(registers.bit_length()) if registers >> number & 1)


def _names(file: RegisterFile, numbers: list[int]) -> str:
    runs = [[n for _, n in run] for _, run in itertools.groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return ", ".join(
        f"{file.prefix}{run[0]}" if len(run) == 1 else f"{file.prefix}[{run[0]}:{run[-1]}]" for run in runs
    )


def relief_for(pressure: Pressure) -> Relief | None:
    """`None` if fewer registers would not let more waves fit."""
    now = pressure.fit(pressure.allocated) if pressure.allocated else None
    for registers in range((pressure.allocated or 0) - 1, 0, -1):
        then = pressure.fit(registers)
        if now and then and then.waves > now.waves:
            return Relief(registers, now, then)
    return None
