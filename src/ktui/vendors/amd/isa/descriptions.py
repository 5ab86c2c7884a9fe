"""What each instruction does, in a sentence that is put together from the parts of its name."""

import functools
import re

from ktui.vendors.amd.isa.instruction import parse_instruction
from ktui.vendors.amd.isa.wording import ARITHMETIC, CONTROL, MEMORY_EXTRAS

_TYPE = r"(?:[biuf](?:64|32|24|16|8|4)|b96|b128|b256|b512|bf16|[fb][pf][468]|iu[48]|xf32|ubyte\d)"
_TYPED = re.compile(rf"(.+?)((?:_{_TYPE})*)")
_KINDS = {
    "b": "{}-bit values",
    "i": "signed {}-bit integers",
    "u": "unsigned {}-bit integers",
    "f": "{}-bit floats",
}
_TESTS = {
    "eq": "equals",
    "lg": "differs from",
    "ne": "differs from",
    "neq": "does not equal",
    "lt": "is below",
    "le": "is at most",
    "gt": "is above",
    "ge": "is at least",
    "nlt": "is not below",
    "nle": "is not at most",
    "ngt": "is not above",
    "nge": "is not at least",
    "nlg": "equals or is unordered with",
    "o": "is ordered (no NaN) with",
    "u": "is unordered (a NaN) with",
    "class": "is in one of the float classes flagged in",
    "f": "(never) matches",
    **dict.fromkeys(("t", "tru"), "(always) matches"),
}
_COMPARE = re.compile(rf"([sv])_cmp([kx]?)_({'|'.join(_TESTS)})_(\w+)")
_MATRIX = re.compile(
    r"v_(mfma|smfmac|wmma|swmmac)(_scale(?:16)?)?_([a-z]+\d+)(?:f32)?_(\d+)x(\d+)x(\d+)_?(\w*)"
)
_CONVERT = re.compile(rf"[sv]_cvt_(\w*?)_?({_TYPE})_({_TYPE})")
_SAVE_EXEC = re.compile(r"s_(\w+?)_(saveexec|wrexec)_b\d+")
_MEMORY = re.compile(
    r"(ds|global|flat|scratch|t?buffer|cluster|image|s_buffer|s_scratch|s)_(load|read|store|write|atomic)(\w*)"
)
_LDS_ATOMIC = re.compile(r"ds_((?:pk_)?[a-z]+(?:_num|_clamp)?)\d?(?:st64)?(_rtn)?_(\w+)")
_SPACES = {
    "ds": "LDS",
    "global": "global memory",
    "flat": "a flat address (global, LDS or scratch)",
    "scratch": "private scratch memory",
    "buffer": "a buffer (descriptor base plus offsets, range-checked)",
    "tbuffer": "a typed buffer",
    "cluster": "global memory, shared with the other workgroups of the cluster",
    "image": "an image",
    "s_buffer": "a buffer, through the scalar cache",
    "s_scratch": "scratch memory, through the scalar cache",
    "s": "memory, through the scalar cache",
}
_CONVERSION_WAYS = {
    "scale": "with a shared scale",
    "sr": "rounding at random",
    "rtz": "rounding towards zero",
    "norm": "normalised",
    "off": "as an interpolation offset",
    "flr": "rounding down",
    "floor": "rounding down",
}


@functools.lru_cache(maxsize=4096)
def describe(mnemonic: str) -> str | None:
    name = parse_instruction(mnemonic).name
    if name.startswith("v_dual_"):
        half = describe("v_" + name[7:])
        return half and f"{half} Half of a dual issue."
    text = _control(name) or _special(name) or _memory(name) or _arithmetic(name)
    if text and mnemonic.endswith("_dpp"):
        return f"{text} The first source comes from another lane (DPP)."
    return f"{text} Works on chosen bytes or halves (SDWA)." if text and mnemonic.endswith("_sdwa") else text


def _type(code: str) -> str:
    plain = re.fullmatch(r"([biuf])(\d+)", code)
    return _KINDS[plain[1]].format(plain[2]) if plain else f"{code} values"


def _control(name: str) -> str | None:
    """By the longest listed start of its name."""
    starts = (name[:end] for end in range(len(name), 2, -1))
    return next((CONTROL[start] for start in starts if start in CONTROL), None)


def _special(name: str) -> str | None:
    if match := _COMPARE.fullmatch(name):
        other = "a 16-bit constant" if match[2] == "k" else "b"
        test = f"a {_TESTS[match[3]]} {other}, as {_type(match[4])}."
        if match[1] == "s":
            return f"Sets SCC if {test}"
        return f"{'Leaves on only' if match[2] else 'Makes a mask of'} the lanes in which {test}"
    if match := _MATRIX.fullmatch(name):
        m, n, k = match[4], match[5], match[6]
        sparse = " A is 2:4 sparse." if match[1] in ("smfmac", "swmmac") else ""
        scaled = " Blocks of A and B carry their own scales." if match[2] else ""
        inputs = match[7].replace("_", " and ", 1) if match[7] else "its"
        shapes = f"A is {m}×{k} and B {k}×{n}, {inputs} inputs, {match[3]} sums"
        return f"The wave computes D = A×B + C: {shapes}.{sparse}{scaled}"
    if match := _CONVERT.fullmatch(name):
        count = re.search(r"pk(\d*)", match[1])
        ways = "".join(f", {words}" for part, words in _CONVERSION_WAYS.items() if part in match[1])
        packed = f", {count[1] or 2} at a time" if count else ""
        return f"Converts {_type(match[3])} to {_type(match[2])}{packed}{ways}."
    if (match := _SAVE_EXEC.fullmatch(name)) and match[1] in ARITHMETIC:
        kept = "old" if match[2] == "saveexec" else "new"
        return (
            f"Sets exec to {ARITHMETIC[match[1]]}, where b is exec, and keeps the {kept} mask in the result."
        )
    return None


def _memory(name: str) -> str | None:
    if match := _MEMORY.fullmatch(name):
        unit, verb, rest = match.groups()
        space, who = (
            _SPACES[unit],
            "for the wave" if unit.startswith("s") and unit != "scratch" else "per lane",
        )
        if verb == "atomic":
            return f"Atomic {_atomic(rest)} in {space}; can return the old value."
        dwords, bits = re.search(r"dword(?:x(\d+))?", rest), re.search(r"_[biu](\d+)", rest)
        size = 4 * int(dwords[1] or 1) if dwords else int(bits[1]) // 8 if bits else 1 + ("short" in rest)
        amount = (
            "formatted data"
            if "format" in rest or unit == "image"
            else f"{size} byte{'s' if size > 1 else ''}"
        )
        action = "Loads {} {} from {}" if verb in ("load", "read") else "Stores {} {} to {}"
        extras = "".join(f", {words}" for part, words in MEMORY_EXTRAS.items() if re.search(part, rest))
        return f"{action.format(amount, who, space)}{extras}."
    if match := _LDS_ATOMIC.fullmatch(name):
        returns = "; returns the old value" if match[2] else ""
        return f"Atomic {_atomic(f'{match[1]}_{match[3]}')} in LDS{returns}."
    return None


def _atomic(rest: str) -> str:
    match = _TYPED.fullmatch(rest.strip("_").replace("_x2", "_b64"))
    if match is None:
        return "update"
    operation = match[1].replace("pk_", "packed ").replace("cmpswap", "compare-and-swap").replace("_", " ")
    return f"{operation} of {_type(match[2].rpartition('_')[2])}" if match[2] else operation


def _arithmetic(name: str) -> str | None:
    match = _TYPED.fullmatch(name[2:].replace("_nc", "").replace("_num", "").replace("_legacy", ""))
    if not name.startswith(("s_", "v_")) or match is None:
        return None
    stem, types = match[1].removeprefix("s_"), match[2].split("_")[1:]
    packed = stem.startswith("pk_")
    stem = stem.removeprefix("pk_")
    if name[0] == "s":
        stem = {"add_co": "add", "sub_co": "sub", "addk_co": "addk"}.get(stem, stem)
    if stem not in ARITHMETIC:
        return None
    where = (
        "Once for the wave"
        if name[0] == "s"
        else "In each lane, on both halves"
        if packed
        else "In each lane"
    )
    return f"{where}: {ARITHMETIC[stem]}{f' ({_type(types[-1])})' if types else ''}."
