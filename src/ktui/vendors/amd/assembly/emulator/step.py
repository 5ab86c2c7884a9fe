"""Reads and writes the operands of the instruction being run."""

import struct

import numpy as np

from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.emulator import operations as ops
from ktui.vendors.amd.assembly.emulator.arguments import (
    PRIVATE_REGION,
    SHARED_REGION,
    KernelMemory,
    region_start,
)
from ktui.vendors.amd.assembly.emulator.state import State, gathered, possible_worlds
from ktui.vendors.amd.assembly.emulator.values import WORD, ZERO, Value, constant, unknown
from ktui.vendors.amd.isa import Instruction, Operand
from ktui.vendors.amd.isa.registers import register_name

FORMULA_TERMS = 60
"""A longer formula is named after its register and line instead."""

_SIGN = constant(1 << 31)
_FLOAT_LIMIT = 3.4e38
_APERTURE_BASES = {
    prefix + name: region_start(region, name)
    for name, region in (("shared_base", SHARED_REGION), ("private_base", PRIVATE_REGION))
    for prefix in ("src_", "")
}


class UnsupportedError(Exception):
    """This form of the instruction is not emulated."""


class Step:
    def __init__(self, code: Code, memory: KernelMemory, state: State) -> None:
        self.code = code
        self.memory = memory
        self.state = state
        self.index = 0
        self.needed = -1
        """The registers that matter after this instruction."""

    @property
    def line(self) -> int:
        return self.code.line(self.index)

    def read(self, operand: Operand, word: int = 0) -> Value:
        if operand.kind == "register":
            value = self.state.read(operand.first + word) if word < operand.size else ZERO
        elif operand.kind == "integer":
            number = int(operand.value)
            # A literal above the inline constants is 32 bits wide, unless it is written wider.
            value = constant(number >> 32 * word if number >= -16 else number * (1 - word))
        elif operand.kind == "float" and not word and abs(operand.value) < _FLOAT_LIMIT:
            value = constant(struct.unpack("<I", struct.pack("<f", operand.value))[0])
        elif operand.kind == "null":
            value = ZERO
        elif operand.text in _APERTURE_BASES:
            value = _APERTURE_BASES[operand.text][word]
        else:
            value = unknown(
                f"uses {operand.text} on line {self.line}, which has no known value", operand.text
            )
        for wrapper in operand.wrappers:
            if wrapper in (".l", ".h"):
                value = ops.field(value, 16 * (wrapper == ".h"), 16)
            elif wrapper != "sext":
                value = ops.bit_xor(value, _SIGN) if wrapper == "neg" else ops.field(value, 0, 31)
        return value

    def read_pair(self, operand: Operand) -> ops.Pair:
        return self.read(operand), self.read(operand, 1)

    def write(self, operand: Operand, *words: Value) -> None:
        if operand.kind == "register":
            for number, value in zip(range(operand.first, operand.first + operand.size), words, strict=False):
                self.set(number, value)

    def set(self, number: int, value: Value) -> None:
        if not self.needed >> number & 1:
            return
        if value.terms > FORMULA_TERMS:
            worlds, value = value.worlds, Value(value.data, f"{register_name(number)}@{self.line}", value.why)
            value.worlds = worlds
        self.state.write(number, value)

    def read_mask(self, first: int) -> Value:
        """A lane mask as 0 or 1 in each lane."""
        waves = self.state.waves
        words = [self.state.read(first + word) for word in range(waves.wave_size // 32)]
        low, high = words[0], words[-1]
        if low.data is not None and high.data is not None:
            bits = np.where(waves.lanes < 32, low.data, high.data) >> waves.lanes % 32 & 1
            return Value(np.atleast_2d(bits), ("lane", low.formula), None, low.terms)
        # It may be the same in all the worlds in which a lane is on.
        worlds, on = self.state.lane_worlds(words, self.index), self.state.lanes.worlds
        if ((worlds & on == 0) | (worlds & on == on)).all():
            return Value((worlds & on != 0) * 1, ("lane", low.formula), None, low.terms)
        return Value(None, low.formula, low.why or high.why, low.terms)

    def write_mask(self, first: int, bit: Value) -> None:
        """Lanes that are off give 0."""
        waves, lanes = self.state.waves, self.state.lanes
        count = waves.wave_size // 32
        if not self.needed >> first & 2**count - 1:
            return
        if bit.data is not None and lanes.why is None:
            packed = ((bit.data & lanes.on) << waves.lanes).sum(axis=1, keepdims=True)
            words = [
                Value(packed >> 32 * word & WORD, ("mask", bit.formula), None, bit.terms)
                for word in range(count)
            ]
        else:
            worlds = np.zeros((len(lanes.worlds), waves.wave_size), np.int64)
            worlds[:, waves.lanes] = lanes.worlds & (
                possible_worlds(self.index) if bit.data is None else -bit.data
            )
            like = Value(None, ("mask", bit.formula), None, bit.terms)
            words = [gathered(half, like, bit.why or lanes.why) for half in np.hsplit(worlds, count)]
        for word, value in enumerate(words):
            self.set(first + word, value)

    def not_emulated(self, instruction: Instruction) -> Value:
        is_indexed = self.code.decoded.modes[self.index].indexed
        fault = "whose registers are indexed at run time" if is_indexed else "which ktui does not emulate"
        reason = f"comes from {instruction.name} on line {self.line}, {fault}"
        return unknown(reason, f"{instruction.name}@{self.line}")
