"""Replaces the symbols in an instruction's operands with their values."""

import functools
import re

from ktui.vendors.amd.assembly.source.expressions import ExpressionError, Lookup, evaluate
from ktui.vendors.amd.isa import Instruction, parse_instruction
from ktui.vendors.amd.isa.instruction import FLAGS, TAKES_A_LABEL, parse_operand, split_fields

_INDEXED = re.compile(r"(?<![\w.$])(v|s|a|acc|ttmp)\s*\[([^\[\]]*)\]")
_MODIFIER = re.compile(r"(\w+):(.*)")
_CALL = re.compile(r"\b(\w+)\(((?:[^()]|\([^()]*\))*)\)")
_SPELLED_OUT = re.compile(r"(?:\w*(?:cnt|depctr_\w+)\(\d+\)&?|inst(?:id[01]|skip)\(\w+\)\|?)+")
_NEEDS_NO_LOOKUP = re.compile(r"-?(?:0x[\da-fA-F]+|\d+)|(?:TH|SCOPE|MATRIX)_\w+|\[[\d,]*\]|")


def is_plain(instruction: Instruction) -> bool:
    """Whether it can hold no symbol, as in a disassembly."""
    for operand in instruction.operands:
        if operand.kind == "other" and not _SPELLED_OUT.fullmatch(operand.text):
            return False
    if instruction.modifiers and not all(map(_NEEDS_NO_LOOKUP.fullmatch, instruction.modifiers.values())):
        return False
    return instruction.second is None or is_plain(instruction.second)


def resolve_registers(text: str, lookup: Lookup) -> str:
    """`v[v_a+1]` becomes `v17`. Raises `ExpressionError` for an index that has no value."""

    def replace(match: re.Match[str]) -> str:
        low, *high = (evaluate(part, lookup) for part in match[2].split(":", 1))
        name = f"{match[1]}[{low}:{high[0]}]" if high and high[0] != low else f"{match[1]}{low}"
        if parse_operand(name).kind != "register":
            raise ExpressionError(f"{name} is not a register")
        return name

    return _INDEXED.sub(replace, text) if "[" in text else text


def resolve(text: str, lookup: Lookup) -> Instruction:
    """An operand whose symbol has no value, such as a label, stays as it is."""
    halves = []
    for half in resolve_registers(text, lookup).split("::", 1):
        mnemonic, *rest = half.split(None, 1) or [""]
        fields = split_fields(rest[0]) if rest else []
        if not mnemonic.lower().startswith(TAKES_A_LABEL):
            fields = [_resolve_field(field, lookup) for field in fields]
        separator = " " if mnemonic.startswith("s_wait") and "(" in half else ", "
        operands = separator.join(field for field in fields if not _is_modifier(field))
        halves.append(" ".join(filter(None, (mnemonic, operands, *filter(_is_modifier, fields)))))
    return parse_instruction(" :: ".join(halves))


@functools.lru_cache(maxsize=16384)
def _is_modifier(field: str) -> bool:
    return field in FLAGS or bool(_MODIFIER.fullmatch(field))


@functools.lru_cache(maxsize=16384)
def _is_final(field: str) -> bool:
    return field in FLAGS or parse_operand(field).kind != "other"


def _resolve_field(field: str, lookup: Lookup) -> str:
    if _is_final(field):
        return field
    if modifier := _MODIFIER.fullmatch(field):
        name, value = modifier.groups()
        if value.startswith("[") and value.endswith("]"):
            return f"{name}:[{_numbers(value[1:-1], lookup)}]"
        return f"{name}:{_number(value, lookup)}"
    resolved = _number(field, lookup)
    if resolved != field:
        return resolved
    return _CALL.sub(lambda call: f"{call[1]}({_numbers(call[2], lookup)})", field)


def _numbers(text: str, lookup: Lookup) -> str:
    return ",".join(_number(part, lookup) for part in text.split(","))


def _number(text: str, lookup: Lookup) -> str:
    if _is_final(text):
        return text
    try:
        value = evaluate(text, lookup)
    except ExpressionError:
        return text
    return str(value) if value < 2**16 else hex(value)
