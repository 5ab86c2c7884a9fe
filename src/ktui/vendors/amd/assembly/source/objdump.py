"""Reads the listing of `llvm-objdump -d` as assembly, line for line."""

import re

_HEADER = re.compile(r"^(?:.*:\s+file format elf64-amdgpu|Disassembly of section .*:|\s*\.\.\.)[ \t]*$", re.M)
_SYMBOL = re.compile(r"^[0-9a-f]{16} <(.+)>:[ \t]*$", re.M)
_ADDRESS = re.compile(r"// ([0-9A-F]{12}): ")
_BRANCH = re.compile(r"\s*(s_c?branch\w*) ([0-9]{1,5})\s")
_HEAD_CHARACTERS = 4096


def is_listing(text: str) -> bool:
    head = text[:_HEAD_CHARACTERS]
    return bool(_SYMBOL.search(head) and _ADDRESS.search(head))


def as_assembly(text: str) -> tuple[str, set[str]]:
    """With labels for the branches' distances. Also gives the symbols that start a function."""
    lines = _HEADER.sub("", text).split("\n")
    rows = {int(match[1], 16): row for row, line in enumerate(lines) if (match := _ADDRESS.search(line))}
    targets = set()
    for address, row in rows.items():
        if branch := _BRANCH.match(lines[row]):
            target = address + 4 + 4 * ((int(branch[2]) ^ 0x8000) - 0x8000)
            lines[row] = f"{branch[1]} .L{target:x}"
            targets.add(target)
    for target in targets & rows.keys():
        lines[rows[target]] = f".L{target:x}: {lines[rows[target]]}"
    text = "\n".join(lines)
    return _SYMBOL.sub(r'"\1":', text), _functions(text, targets)


def _functions(text: str, targets: set[int]) -> set[str]:
    """Hand-written code keeps its labels as symbols too, but a function is aligned and no branch names it."""
    starts = ((match[1], int(match[0][:16], 16)) for match in _SYMBOL.finditer(text))
    named = set(re.findall(r"s_c?branch\w* (\S+)", text))
    return {name for name, start in starts if start % 256 == 0 and start not in targets and name not in named}
