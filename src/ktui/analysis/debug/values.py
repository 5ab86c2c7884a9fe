"""Reads the values that GDB prints into bits, and shows bits in each format."""

import math
import re
import struct
from collections.abc import Sequence

from ktui.model.debug import Format, Value

ELEMENT_LIMIT = 1024

_FLOAT_CODES = {2: "<e", 4: "<f", 8: "<d"}
_FLOAT_FORMATS = ("fp32", "fp16", "bf16")
_FLOAT_TYPE = re.compile(r"\b(?:float|double|_Float\d+|__fp16|__?bf16|__?bfloat16|__half|__nv_bfloat16)\b")
_WRAPPER = re.compile(r"\{\w+ = ([^{},]+)\}")
_CHARACTER = re.compile(r" '(?:[^'\\]|\\.\d*)'")
_ELEMENT = re.compile(
    r"(?:\([^=]*\) )?(?P<number>-?(?:0x[\da-f]+|\d{1,40}(?:\.\d*)?(?:e[-+]?\d+)?"
    r"|inf|nan(?:\(0x[\da-f]+\))?)|true|false)"
    r"(?: <repeats (?P<repeats>[1-9]\d{0,8}) times>| <.*>)?",
    re.ASCII,
)


def parse_value(text: str, type_name: str = "", total_bytes: int | None = None) -> Value:
    """A number or an array of numbers, of 32 bits each unless `total_bytes` says otherwise. Else its text."""
    # Half-precision types are structs around their bits.
    bare, unwrapped = _WRAPPER.subn(r"\1", _CHARACTER.sub("", text))
    numbers: list[str] = []
    for element in bare.replace("{", "").replace("}", "").split(", ", ELEMENT_LIMIT):
        match = _ELEMENT.fullmatch(element)
        if match is None or len(numbers) + int(match["repeats"] or 1) > ELEMENT_LIMIT:
            return Value(text=text)
        numbers += [match["number"]] * int(match["repeats"] or 1)
    size = total_bytes // len(numbers) if total_bytes else 4
    natural = _natural_format(type_name, size)
    sizes = _FLOAT_CODES if natural in _FLOAT_FORMATS else (1, 2, 4, 8)
    if size not in sizes or ("repeats" in bare and bare.count("{") > 1):
        return Value(text=text)
    is_float = natural in _FLOAT_FORMATS and not (unwrapped and size == 2)
    try:
        bits = [_float_bits(one, size, natural) if is_float else _integer_bits(one, size) for one in numbers]
    except (ValueError, OverflowError):
        return Value(text=text)
    return Value(tuple(bits), size, natural)


def across_lanes(lanes: Sequence[Value | None]) -> Value:
    """One value from each lane's own. `None` is a lane that could not be read."""
    known = [value for value in lanes if value]
    if any(len(value.bits) != 1 for value in known):
        return known[0]
    bits = tuple(value.bits[0] if value else None for value in lanes)
    return Value(bits[:1] if len(set(bits)) == 1 else bits, known[0].size, known[0].natural, per_lane=True)


def changed_entries(old: Value | None, new: Value) -> frozenset[int]:
    if old is None:
        return frozenset()
    if old.text or new.text:
        return frozenset(range(len(new.bits) or 1) if old.text != new.text else ())
    count = max(len(old.bits), len(new.bits))
    was, now = (value.bits * count if len(value.bits) == 1 else value.bits for value in (old, new))
    changed = {index for index, bits in enumerate(now) if was[index : index + 1] != (bits,)}
    return frozenset({0} if changed and len(new.bits) == 1 else changed)


def format_bits(bits: int | None, size: int, shown_as: Format) -> str:
    """A format narrower than the value shows each of its parts, the lowest first."""
    if bits is None:
        return "?"
    if shown_as == "hex":
        return f"{bits:0{size * 2}x}"
    data = bits.to_bytes(size, "little")
    if shown_as in ("uint32", "int32"):
        return str(int.from_bytes(data, "little", signed=shown_as == "int32"))
    if shown_as == "fp32":
        data = data.ljust(4, b"\0")
        return _float_text(data, _FLOAT_CODES[len(data)])
    halves = [data[start : start + 2].ljust(2, b"\0") for start in range(0, size, 2)]
    if shown_as == "fp16":
        return ",".join(_float_text(half, "<e") for half in halves)
    return ",".join(f"{struct.unpack('<f', bytes(2) + half)[0]:.4g}" for half in halves)


def _float_text(data: bytes, code: str) -> str:
    """The fewest digits that give the same bits back."""
    (value,) = struct.unpack(code, data)
    for digits in range(1, 18):
        short = float(f"{value:.{digits}g}")
        try:
            if struct.pack(code, short) == data:
                return repr(short).removesuffix(".0")
        except OverflowError:
            continue
    return repr(value)


def _natural_format(type_name: str, size: int) -> Format:
    if not type_name or "*" in type_name.rpartition("}")[2]:
        return "hex"
    if _FLOAT_TYPE.search(type_name):
        return "fp32" if size > 2 else "bf16" if "bf" in type_name.partition("{")[0] else "fp16"
    return "uint32" if "unsigned" in type_name else "int32"


def _integer_bits(text: str, size: int) -> int:
    number = int(text == "true") if text in ("true", "false") else int(text, 0)
    return number % (1 << size * 8)


def _float_bits(text: str, size: int, natural: Format) -> int:
    value = math.copysign(math.nan, -1 if text[0] == "-" else 1) if "nan" in text else float(text)
    data = struct.pack("<f" if natural == "bf16" else _FLOAT_CODES[size], value)
    bits = int.from_bytes(data, "little")
    return (bits + 0x8000) >> 16 & 0xFFFF if natural == "bf16" else bits
