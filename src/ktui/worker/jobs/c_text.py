"""Reads text in C's syntax, without a compiler."""

import re

MAIN = re.compile(r"\b(?:int|auto)\s+main\s*\([^;{}]*\{")
"""It ends at the brace that opens the function."""
STRING = r'(?<!\\)"(?:[^"\\\n]|\\.)*"'
"""No escaped quote starts one, or a long run of them would be scanned again from each."""

_LITERAL = rf"{STRING}|'(?:[^'\\\n]|\\.)'"
_COMMENT_OR_LITERAL = re.compile(rf"//(?:\\\r?\n|[^\n])*|/\*(?s:.*?)(?:\*/|\Z)|({_LITERAL})")
_BRACE = re.compile(_LITERAL + "|[{}]")
_ESCAPE = re.compile(rb'\\(?:([0-3][0-7]{2})|(["\\]))')
_WITHIN_A_LINE = re.compile(r"[^\r\n]+")


def without_comments(text: str) -> str:
    """Comments become spaces, which keeps every offset and line."""
    return _COMMENT_OR_LITERAL.sub(lambda found: found[1] or _blanked(found[0]), text)


def closing_brace(code: str, start: int) -> int:
    """Returns the offset of the brace that ends the block in which `start` lies, or else of the end."""
    depth = 1
    for found in _BRACE.finditer(code, start):
        depth += (found[0] == "{") - (found[0] == "}")
        if depth == 0:
            return found.start()
    return len(code)


def unescaped(literal: str) -> str:
    """Reads what stood between quotes. Compilers write a path's bytes outside ASCII as octal escapes."""
    if "\\" not in literal:
        return literal
    return _ESCAPE.sub(_byte_of, literal.encode(errors="replace")).decode(errors="replace")


def _blanked(comment: str) -> str:
    return _WITHIN_A_LINE.sub(lambda found: " " * len(found[0]), comment)


def _byte_of(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if escape[1] else escape[2]
