"""The phases in which LDS serves an access, and the lanes that collide in each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ktui.analysis.assembly.banks import bank_loads
from ktui.model.layout import Access


class Position(NamedTuple):
    wave: int
    number: int
    """Among the wave's phases. Those of an instruction's second address follow those of its first."""


class Collision(NamedTuple):
    """Lanes that want different words from the same banks."""

    lanes: tuple[int, ...]
    banks: tuple[int, ...]
    turns: int


@dataclass(frozen=True)
class Phase:
    position: Position
    count: int
    """The phases that a wave has."""
    words: Mapping[int, range]
    """What each lane that is on touches, in words of a bank's width."""
    collisions: tuple[Collision, ...]
    """The worst comes first."""


def turns_by_phase(access: Access) -> dict[Position, int]:
    """For the phases in which some lane is on, in order."""
    assert access.addresses and access.banks
    values, active, shares = access.addresses.values, access.addresses.active, access.kind != "atomic"
    loads = [
        bank_loads(values + offset, active, access.width, access.banks, shares) for offset in access.offsets
    ]
    turns = np.concatenate(loads, axis=1).max(axis=2)
    return {Position(wave, number): int(turns[wave, number]) for wave, number in np.argwhere(turns).tolist()}


def worst_position(access: Access) -> Position:
    turns = turns_by_phase(access)
    return max(turns, key=turns.__getitem__)


def position_after(access: Access, here: Position, step: int, whole_wave: bool) -> Position:
    """Steps round the phases in which some lane is on, or with `whole_wave` round one phase of each wave."""
    positions = [one for one in turns_by_phase(access) if not whole_wave or one.number == here.number]
    return positions[(positions.index(here) + step) % len(positions)]


def phase_at(access: Access, position: Position) -> Phase:
    assert access.addresses and access.banks
    banks, (wave, number) = access.banks, position
    address, phase = divmod(number, len(banks.phases))
    starts = (access.addresses.values[wave] + access.offsets[address]) // banks.bank_bytes
    size = -(-access.width // banks.bank_bytes)
    words = {
        lane: range(int(starts[lane]), int(starts[lane]) + size)
        for lane in sorted(banks.phases[phase])
        if access.addresses.active[wave, lane]
    }
    wanted: dict[int, dict[int, int]] = {}
    for lane, own in words.items():
        for word in own:
            wanted.setdefault(word % banks.count, {})[lane] = word
    groups: dict[tuple[tuple[int, ...], int], list[int]] = {}
    for bank, by_lane in sorted(wanted.items()):
        # Lanes that share a word share a turn, unless each of them updates it.
        turns = len(by_lane) if access.kind == "atomic" else len(set(by_lane.values()))
        if turns > 1:
            groups.setdefault((tuple(by_lane), turns), []).append(bank)
    collisions = [Collision(lanes, tuple(shared), turns) for (lanes, turns), shared in groups.items()]
    collisions.sort(key=lambda collision: -collision.turns)
    return Phase(position, len(banks.phases) * len(access.offsets), words, tuple(collisions))
