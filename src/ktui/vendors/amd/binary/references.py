"""Finds the addresses that code computes from its own, by following each value of the PC that it reads."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from ktui.model.binary import Instruction
from ktui.vendors.amd import isa
from ktui.vendors.amd.isa.classes import CALLS, COMPUTED_JUMPS, READS_PC
from ktui.vendors.amd.isa.effects import effects_of
from ktui.vendors.amd.isa.registers import SCC

_NEAR = 24
"""Instructions for which a constant, or the address of data, is remembered."""
_SPARE_STEPS, _STEPS_PER_INSTRUCTION = 50_000, 16
_USES_THE_PC = (*READS_PC, "s_add_pc", "s_call")
_SUM = re.compile(r"s_(add|sub)(?:_co)?_[ui]32")
_CARRY = re.compile(r"s_(?:addc|subb|(?:add|sub)_co_ci)_u32")
_COMPARISON = re.compile(r"s_cmpk?_(ge|gt|le|lt)_i32")
_HINTS = ("s_prefetch_inst", "s_sext_i32_i16")
_COPIES = re.compile(r"[sv]_(?:c?mov|cselect|cndmask|readlane|readfirstlane|writelane|accvgpr|sext_i32_i16)")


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
    """No distance that is known only at run time has been added."""
    is_alone: bool = True
    """The register cannot hold another address instead."""
    is_spent: bool = False
    """It has been called, so it is complete."""


_Registers = dict[int, _Constant | _Address]


def find_references(
    instructions: Sequence[Instruction], is_code: Callable[[int], bool] | None = None
) -> list[Reference]:
    """Branches must have their targets already. `is_code` tells of addresses outside these instructions."""
    starts = [n for n, found in enumerate(instructions) if found.text.startswith(_USES_THE_PC)]
    if not starts:
        return []
    follower = _Follower(instructions, is_code or (lambda _: False))
    found = {reference for start in starts for reference in follower.references(start)}
    return sorted(found)


class _Follower:
    def __init__(self, instructions: Sequence[Instruction], is_code: Callable[[int], bool]) -> None:
        self._instructions = instructions
        self._is_code = is_code
        self._positions = {found.address: position for position, found in enumerate(instructions)}
        self._joins = {found.target for found in instructions if found.kind == "branch"}
        self._steps_left = _SPARE_STEPS + _STEPS_PER_INSTRUCTION * len(instructions)

    def references(self, start: int) -> Iterator[Reference]:
        found = self._instructions[start]
        parsed, origin = isa.parse_instruction(found.text), found.address + found.size
        lost = Reference(start, "unknown", origin, origin)
        if not parsed.operands:
            return
        if parsed.name.startswith("s_add_pc"):
            distance = _number(parsed.operands[0], found)
            yield lost if distance is None else Reference(start, "jump", origin, origin + distance)
            return
        # A call leaves the PC in a register too, and what it calls may add to that.
        is_call = parsed.name.startswith(CALLS)
        first = self._positions.get(found.target or -1) if is_call else start + 1
        registers = self._constants_before(start) | {parsed.operands[0].first: _Address(origin, not is_call)}
        waiting, seen = [(first, 0, registers)] if first else [], set()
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
        """Far from the last use, all that cannot lead to a jump is forgotten, so that paths meet again."""
        if age > _NEAR:
            for number, value in list(registers.items()):
                if not (isinstance(value, _Address) and self._may_be_added_to(value)):
                    del registers[number]
        return any(isinstance(value, _Address) for value in registers.values())

    def _may_be_added_to(self, address: _Address) -> bool:
        is_code = address.value in self._positions or self._is_code(address.value)
        return address.is_pc or (is_code and not address.is_spent)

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
        address = min(addresses, key=lambda address: address.is_exact)
        jumps_anywhere = found.kind == "branch" and not address.is_exact
        uses_the_pc = found.kind != "branch" and address.is_pc and not parsed.name.startswith(_HINTS)
        if jumps_anywhere or uses_the_pc:
            reference = Reference(position, "unknown", address.value, address.value)
        elif parsed.name.startswith(CALLS):
            registers[parsed.operands[-1].first] = address._replace(is_spent=True)
        elif results and found.kind in ("scalar", "vector"):
            is_exact = address.is_exact and bool(_COPIES.match(parsed.name))
            result = _Address(address.value, is_pc=False, is_exact=is_exact, is_alone=False)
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
        if first.is_exact and not first.is_alone:
            # One constant cannot be the distance from several addresses.
            return None, None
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
