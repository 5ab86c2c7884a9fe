"""Finds the addresses that code computes from its own, by following the result of each `s_getpc_b64`."""

import operator
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ktui.model.binary import Instruction
from ktui.vendors.amd import isa
from ktui.vendors.amd.isa.classes import COMPUTED_JUMPS, READS_PC
from ktui.vendors.amd.isa.effects import effects_of
from ktui.vendors.amd.isa.registers import SCC

_NEAR = 24
"""Instructions for which a constant, or an address that is complete, is remembered."""
_STEPS_PER_INSTRUCTION = 16
_SUM = re.compile(r"s_(add|sub)(?:_co)?_[ui]32")
_CARRY = re.compile(r"s_(?:addc|subb|(?:add|sub)_co_ci)_u32")
_COMPARISON = re.compile(r"s_cmpk?_(ge|gt|le|lt)_i32")
_HINTS = ("s_prefetch_inst", "s_sext_i32_i16")


class Reference(NamedTuple):
    """A constant in the code that equals `sign * (target - origin) + bias`."""

    position: int
    """Of the instruction that holds the constant, in its listing."""
    part: Literal["low", "high", "whole", "jump", "unknown"]
    """For `unknown`, the instruction uses the PC in a way that gives no one target."""
    origin: int
    """The address that the constant is added to."""
    target: int
    operand: int = -1
    sign: int = 1
    bias: int = 0


class _Constant(NamedTuple):
    value: int
    position: int
    operand: int
    written: int
    """The number that stands in that operand."""
    sign: int = 1
    """How `value` moves when that number grows."""


class _Address(NamedTuple):
    """The low word of an address in the object."""

    value: int
    is_pc: bool
    """It is still the PC itself, so whatever is added to it spans code."""
    is_exact: bool = True


_Registers = dict[int, _Constant | _Address]


def find_references(instructions: Sequence[Instruction]) -> list[Reference]:
    """Branches must have their targets already."""
    starts = [n for n, found in enumerate(instructions) if found.text.startswith((*READS_PC, "s_add_pc"))]
    if not starts:
        return []
    follower = _Follower(instructions)
    found = {reference for start in starts for reference in follower.references(start)}
    return sorted(found)


class _Follower:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions
        self._positions = {found.address: position for position, found in enumerate(instructions)}
        self._joins = {found.target for found in instructions if found.kind == "branch"}
        self._steps_left = _STEPS_PER_INSTRUCTION * len(instructions)

    def references(self, start: int) -> Iterator[Reference]:
        found = self._instructions[start]
        parsed, origin = isa.parse_instruction(found.text), found.address + found.size
        lost = Reference(start, "unknown", origin, origin)
        if not parsed.operands:
            return
        if not parsed.name.startswith(READS_PC):
            distance = _number(parsed.operands[0], found)
            yield lost if distance is None else Reference(start, "jump", origin, origin + distance)
            return
        registers = self._constants_before(start) | {parsed.operands[0].first: _Address(origin, is_pc=True)}
        waiting, seen = [(start + 1, 0, registers)], set()
        while waiting:
            position, age, registers = waiting.pop()
            carried = None
            while position < len(self._instructions) and self._is_worth_following(registers, age):
                found = self._instructions[position]
                if found.address in self._joins:
                    if (key := (position, frozenset(registers.items()))) in seen:
                        break
                    seen.add(key)
                self._steps_left -= 1
                if self._steps_left < 0:
                    yield lost
                    return
                if found.text.startswith(("s_branch", "s_cbranch")):
                    jumps = _outcome(found.mnemonic, registers)
                    if jumps is not False and found.target in self._positions:
                        waiting.append((self._positions[found.target], age + 1, dict(registers)))
                    if jumps:
                        break
                elif carried and (high := _high_part(position, found, carried)):
                    carried = None
                    yield high
                elif reference := _step(position, found, registers):
                    carried = reference if reference.part == "low" else None
                    yield reference
                    age = 0
                if found.text.startswith((*COMPUTED_JUMPS, "s_endpgm")):
                    break
                position, age = position + 1, age + 1

    def _is_worth_following(self, registers: _Registers, age: int) -> bool:
        """Far from the last use, all but the PC itself is forgotten, so that paths meet again."""
        if age > _NEAR:
            for number, value in list(registers.items()):
                if not (isinstance(value, _Address) and value.is_pc):
                    del registers[number]
        return any(isinstance(value, _Address) for value in registers.values())

    def _constants_before(self, start: int) -> _Registers:
        first = start
        while first > max(0, start - _NEAR) and self._instructions[first].address not in self._joins:
            if self._instructions[first - 1].kind == "branch":
                break
            first -= 1
        registers: _Registers = {}
        for position in range(first, start):
            _step(position, self._instructions[position], registers)
        return registers


def _outcome(branch: str, registers: _Registers) -> bool | None:
    """Whether a branch jumps, if that is known."""
    if branch == "s_branch":
        return True
    if branch.startswith("s_cbranch_scc") and SCC in registers:
        return registers[SCC].value == int(branch[-1])
    return None


def _high_part(position: int, found: Instruction, low: Reference) -> Reference | None:
    """The add that takes the carry of `low`, if it has a constant that must change with the distance."""
    parsed = isa.parse_instruction(found.text)
    if _CARRY.fullmatch(parsed.name) and found.size > 4 and parsed.operands[-1].kind == "integer":
        return low._replace(position=position, part="high", operand=len(parsed.operands) - 1)
    return None


def _step(position: int, found: Instruction, registers: _Registers) -> Reference | None:
    """Brings `registers` past one instruction."""
    parsed = isa.parse_instruction(found.text)
    reads, writes, results = effects_of(parsed)
    sources = [
        _source(position, found, number, operand, registers)
        for number, operand in enumerate(parsed.operands)
        if number >= results or parsed.name.startswith("s_addk")
    ]
    addresses = [value for n, value in registers.items() if reads >> n & 1 and isinstance(value, _Address)]
    result, reference = _result(parsed.name, sources)
    if addresses and result is None:
        address = addresses[0]
        jumps_anywhere = found.kind == "branch" and not address.is_exact
        uses_the_pc = found.kind != "branch" and address.is_pc and not parsed.name.startswith(_HINTS)
        if jumps_anywhere or uses_the_pc:
            reference = Reference(position, "unknown", address.value, address.value)
        elif _SUM.fullmatch(parsed.name) or parsed.name.endswith("_nc_u64"):
            result = _Address(address.value, is_pc=False, is_exact=False)
    for number in [number for number in registers if writes >> number & 1]:
        del registers[number]
    if result is not None:
        registers[parsed.operands[0].first if results else SCC] = result
    return reference


def _source(
    position: int, found: Instruction, number: int, operand: isa.Operand, registers: _Registers
) -> _Constant | _Address | None:
    if operand.kind == "register":
        return registers.get(operand.first)
    value = _number(operand, found)
    return None if value is None else _Constant(value, position, number, value)


def _result(
    name: str, sources: Sequence[_Constant | _Address | None]
) -> tuple[_Constant | _Address | None, Reference | None]:
    if not sources or None in sources:
        return None, None
    first, last = sources[0], sources[-1]
    if name in ("s_mov_b32", "s_movk_i32") or (name == "s_mov_b64" and isinstance(first, _Address)):
        return first, None
    direction = -1 if name.startswith("s_sub") else 1
    is_sum = bool(_SUM.fullmatch(name)) or name.startswith("s_addk")
    if isinstance(first, _Constant) and isinstance(last, _Constant):
        if name == "s_abs_i32":
            return _times(first, -1 if first.value < 0 else 1), None
        if comparison := _COMPARISON.fullmatch(name):
            return first._replace(value=int(getattr(operator, comparison[1])(first.value, last.value))), None
        if is_sum:
            terms = first, _times(last, direction)
            # The larger is the distance, and the other an adjustment such as Tensile's 4.
            larger = max(terms, key=lambda term: abs(term.written))
            return larger._replace(value=terms[0].value + terms[1].value), None
    if isinstance(last, _Address) and direction == 1:
        first, last = last, first
    is_wide = name in ("s_add_nc_u64", "s_sub_nc_u64")
    if isinstance(first, _Address) and isinstance(last, _Constant) and (is_sum or is_wide):
        distance = _times(last, direction)
        target = first.value + distance.value
        bias = distance.written - distance.sign * distance.value
        part: Literal["whole", "low"] = "whole" if is_wide else "low"
        reference = Reference(
            distance.position, part, first.value, target, distance.operand, distance.sign, bias
        )
        return _Address(target, is_pc=False, is_exact=first.is_exact), reference
    return None, None


def _times(constant: _Constant, sign: int) -> _Constant:
    return constant._replace(value=constant.value * sign, sign=constant.sign * sign)


def _number(operand: isa.Operand, found: Instruction) -> int | None:
    """The value of an integer operand, with its sign."""
    if operand.kind != "integer":
        return None
    bits = 16 if found.text.startswith(("s_movk", "s_addk", "s_cmpk")) else 64 if found.size > 8 else 32
    value = int(operand.value) & (1 << bits) - 1
    return value - (1 << bits) if value >> bits - 1 else value
