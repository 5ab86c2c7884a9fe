"""The registers of the waves that have come along one path."""

import functools
import random
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ktui.vendors.amd.assembly.emulator.values import Array, Data, Unknown, Value, unknown
from ktui.vendors.amd.isa.registers import EXEC, VGPR, register_name

_BITS = np.arange(32)
_DOUBT_LIMIT = 31
"""Earlier ones are dropped, since each merge compares them all."""


@dataclass(frozen=True)
class Waves:
    """The lanes being run: a row for each wave."""

    wave_size: int
    lanes: Array
    """The number of each column within its wave. All of them, or just one."""
    threads: Array
    """The number of each lane's thread within its workgroup."""
    exists: Array
    """-1, or 0 for the lanes by which a workgroup falls short of whole waves."""

    @property
    def whole(self) -> bool:
        return len(self.lanes) == self.wave_size


class Doubt(NamedTuple):
    """A branch whose condition was not known, so that both ways were run."""

    line: int
    taken: bool
    why: Unknown


class Lanes(NamedTuple):
    worlds: Array
    """For each lane, the worlds in which it is on."""
    on: Array
    """Whether it is on in any."""
    full: bool
    why: Unknown | None
    """Set if that differs between worlds."""


def possible_worlds(seed: int) -> int:
    """The worlds in which some unknown test holds: always the first, never the second."""
    return random.Random(seed).getrandbits(61) << 2 | 1


def spread(mask: Value, seed: int) -> Array:
    """One word of a lane mask as worlds, with a column for each of its 32 lanes."""
    if mask.worlds is not None:
        return mask.worlds
    if mask.data is None:
        return np.full((1, 32), possible_worlds(seed))
    return np.atleast_2d(-(mask.data >> _BITS & 1))


def gathered(worlds: Array, like: Value, why: Unknown | None) -> Value:
    """The reverse of `spread`, with the formula of `like`."""
    if ((worlds == 0) | (worlds == -1)).all():
        return Value(((worlds & 1) << _BITS).sum(axis=1, keepdims=True), like.formula, None, like.terms)
    mask = Value(None, like.formula, why, like.terms)
    mask.worlds = worlds
    return mask


class History(Protocol):
    """What a run keeps about the way that a state has come."""

    def merged(self, other: Any) -> "History":
        """It is this very one if `other` adds nothing."""


class State:
    def __init__(self, waves: Waves, registers: dict[int, Value], rows: Array, unset: str) -> None:
        self.waves = waves
        self.registers = registers
        self.rows = rows
        """A column of whether each wave is on this path."""
        self.unset = unset
        """The reason for a register that holds nothing, with `{}` for its name."""
        self.doubts: tuple[Doubt, ...] = ()
        self.history: History | None = None
        self._lanes: Lanes | None = None

    def copy(self, rows: Array | None = None, doubt: Doubt | None = None) -> "State":
        state = State(self.waves, dict(self.registers), self.rows if rows is None else rows, self.unset)
        known = doubt is None or doubt in self.doubts
        state.doubts = self.doubts if known or doubt is None else (*self.doubts[-_DOUBT_LIMIT:], doubt)
        state.history = self.history
        state._lanes = self._lanes if rows is None else None
        return state

    @functools.cached_property
    def has_every_wave(self) -> bool:
        return bool(self.rows.all())

    @property
    def lanes(self) -> Lanes:
        if self._lanes is None:
            words = [self.read(EXEC + word) for word in range(self.waves.wave_size // 32)]
            present = self.waves.exists * self.rows
            worlds = self.lane_worlds(words, EXEC) & present
            why = next((word.why for word in words if word.data is None), None)
            self._lanes = Lanes(worlds, worlds != 0, bool((worlds == present).all()), why)
        return self._lanes

    def lane_worlds(self, words: list[Value], seed: int) -> Array:
        """A lane mask as worlds, with a column for each lane that is run."""
        lanes = self.waves.lanes
        if not self.waves.whole and (word := words[lanes[0] // 32]).data is not None:
            return np.atleast_2d(-(word.data >> lanes % 32 & 1))
        halves = [spread(word, seed) for word in words]
        return np.hstack(np.broadcast_arrays(*halves))[:, lanes]

    def raw(self, number: int) -> Value:
        """With the lanes that are not known, too."""
        value = self.registers.get(number)
        if value is None:
            name = register_name(number)
            return unknown(self.unset.format(name), name)
        return value

    def read(self, number: int) -> Value:
        """Unknown unless every lane that is on is known."""
        value = self.registers.get(number) or self.raw(number)
        if value.valid is None and value.fresh is None:
            return value
        wanted = self.lanes.worlds if number >= VGPR else self.rows * -1
        mixed = value.fresh is not None and (wanted & ~value.fresh).any()
        formula = ("either", value.formula, value.older) if mixed else value.formula
        if value.valid is not None and (wanted & ~value.valid).any():
            return Value(None, formula, value.why, value.terms)
        return Value(value.data, formula, None, value.terms * (1 + bool(mixed)))

    def write(self, number: int, value: Value) -> None:
        if number >= VGPR:
            if not (self._lanes or self.lanes).full:
                value = blend(self.lanes.worlds, value, self.raw(number), self.lanes.why)
        elif type(value.data) is np.ndarray and value.data.shape[-1:] not in ((), (1,)):
            raise ValueError("A scalar register is given a value for each lane.")
        elif number in (EXEC, EXEC + 1):
            self._lanes = None
        self.registers[number] = value


def _validity(value: Value) -> Data:
    return 0 if value.data is None else -1 if value.valid is None else value.valid


def _data(value: Value) -> Data:
    return 0 if value.data is None else value.data


def _partly(data: Array, valid: Array, like: Value, why: Unknown | None) -> Value:
    if not valid.any():
        return Value(None, like.formula, why, like.terms)
    value = Value(data, like.formula, why, like.terms)
    value.valid = None if (valid == -1).all() else valid
    return value


def blend(worlds: Array, new: Value, old: Value, doubt: Unknown | None) -> Value:
    """`new` in the lanes and worlds that are on, and `old` in the rest."""
    if new.data is None and old.data is None:
        return new
    data: Data = np.where(worlds != 0, _data(new), _data(old))
    valid = worlds & _validity(new) | ~worlds & _validity(old) & (data == _data(old)) * -1
    why = new.why or (doubt and because(doubt, "a lane mask")) or old.why
    value = _partly(data, valid, new, why)
    if old.data is not None and value.data is not None:
        value.fresh, value.older = worlds, old.formula
    return value


def because(why: Unknown, what: str) -> Unknown:
    if not why.reason or why.reason.startswith("depends on"):
        return why
    return Unknown(f"depends on {what}, which {why.reason}")


def merge(one: State, other: State, needed: int, cause: Unknown | None = None) -> tuple[State, bool]:
    """Where two paths meet, and whether that knows less than `one`. Only `needed` registers are kept."""
    common = set(one.doubts).intersection(other.doubts)
    shared = tuple(doubt for doubt in one.doubts if doubt in common)
    if cause is None:
        apart = [doubt for doubt in (*one.doubts, *other.doubts) if doubt not in common]
        cause = because(apart[0].why, f"the branch on line {apart[0].line}") if apart else None
    cause = cause or Unknown("differs between the paths that lead here")
    same_rows = one.rows is other.rows or bool((one.rows == other.rows).all())
    merged = State(one.waves, {}, one.rows if same_rows else one.rows | other.rows, one.unset)
    merged.doubts = shared
    merged.history = one.history or other.history
    if one.history and other.history and one.history is not other.history:
        merged.history = one.history.merged(other.history)
    changed = not same_rows and bool((other.rows & ~one.rows).any())
    for number in one.registers.keys() | other.registers.keys():
        if needed >> number & 1:
            mine = one.registers.get(number) or one.raw(number)
            theirs = other.registers.get(number) or other.raw(number)
            value = mine if mine is theirs else _merged(mine, theirs, one.rows, other.rows, same_rows, cause)
            merged.registers[number] = value
            changed = changed or value is not mine
    return merged, changed


def _merged(
    mine: Value, theirs: Value, my_rows: Array, their_rows: Array, same_rows: bool, cause: Unknown
) -> Value:
    if mine.worlds is not None:
        same = theirs.worlds is not None and (mine.worlds == theirs.worlds).all()
        return mine if same else Value(None, mine.formula, mine.why, mine.terms)
    if mine.data is None and (same_rows or theirs.data is None):
        return mine
    if same_rows and type(mine.data) is int and type(theirs.data) is int and mine.data == theirs.data:
        return mine
    agreed = _validity(mine) & _validity(theirs) & (_data(mine) == _data(theirs)) * -1
    valid = np.where(
        my_rows, np.where(their_rows, agreed, _validity(mine)), _validity(theirs) | ~their_rows * -1
    )
    if not (their_rows & ~my_rows).any() and not ((valid ^ _validity(mine)) * my_rows).any():
        return mine
    like = mine
    if mine.data is not None and theirs.data is not None and mine.formula is not theirs.formula:
        like = Value(None, ("either", mine.formula, theirs.formula), None, mine.terms + theirs.terms)
    data: Data = np.where(my_rows, _data(mine), _data(theirs))
    missing = theirs.why if theirs.data is None else mine.why or theirs.why
    return _partly(data, valid, like if mine.data is not None else theirs, missing or cause)
