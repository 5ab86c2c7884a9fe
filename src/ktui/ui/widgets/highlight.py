"""Colours Python, IR and C-like source one line at a time, so a line costs the same in any size of file."""

import keyword
import re
from collections.abc import Callable

from ktui.model.text import Span

Highlighter = Callable[[str], list[Span]]

_STRING = r""""(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?"""
_NUMBER = r"\b(?:0[xX][\da-fA-F]+|\d+\.?\d*(?:[eE][-+]?\d+)?)\w*"
_C_KEYWORDS = (
    "asm break case const constexpr continue do else extern false for if inline namespace return sizeof "
    "static struct switch template true typedef typename using volatile while"
)
_C_TYPES = r"\b(?:auto|bool|char|double|(?:float|half|u?int)\d*|long|short|u?char|unsigned|void|\w+_t)\b"


def highlighter(**patterns: str) -> Highlighter:
    """Builds one from a regular expression per role. Earlier roles win; patterns hold no capturing groups."""
    scanner = re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in patterns.items()))

    def highlight(line: str) -> list[Span]:
        spans: list[Span] = []
        position = 0
        for match in scanner.finditer(line):
            spans += [(line[position : match.start()], ""), (match[0], match.lastgroup or "")]
            position = match.end()
        return [span for span in (*spans, (line[position:], "")) if span[0]]

    return highlight


def plain(line: str) -> list[Span]:
    return [(line, "")]


python = highlighter(
    comment="#.*",
    string=_STRING,
    keyword=rf"\b(?:{'|'.join(keyword.kwlist)})\b",
    directive=r"^\s*@[\w.]+",
    number=_NUMBER,
    function=r"\b\w+(?=\()",
)
c_like = highlighter(
    comment=r"//.*|/\*.*?(?:\*/|$)",
    directive=r"^\s*#\s*\w+|\b__\w+__\b",
    string=_STRING,
    keyword=rf"\b(?:{_C_KEYWORDS.replace(' ', '|')})\b",
    type=_C_TYPES,
    number=_NUMBER,
    function=r"\b\w+(?=\()",
)
assembly = highlighter(
    comment=r"//.*|/\*.*?(?:\*/|$)|;\s+\S.*",
    string=_STRING,
    label=r"^\s*[\w.$]+:",
    directive=r"(?<![\w\]])\.[a-zA-Z_]\w*",
    register=r"%[\w.]+|\b(?:U?[RP]|[vsa])\d+\b|\b[vsa]\[[^\]]*\]|\bU?(?:RZ|PT)\b",
    number=_NUMBER,
    function=r"(?:^|(?<=\s))[A-Za-z_][\w.:]*(?=\s|;|$)",
)
ssa = highlighter(
    comment=r"//.*|;\s.*",
    string=r'"[^"]*"?',
    register=r"%[\w.#]+",
    label=r"\^\w+|@[\w.$]+",
    directive=r"[#!][\w.]+",
    function=r"\b[a-z_]+(?:\.\w+)+",
    type=r"\b(?:tensor|vector|ptr|[if]\d+|bf16|half|float|double)\b",
    number=_NUMBER,
)


def for_language(language: str, otherwise: Highlighter = c_like) -> Highlighter:
    """`language` may also be a snapshot's syntax."""
    if re.search(r"mlir|llvm|tt\w*ir", language, re.IGNORECASE):
        return ssa
    known = {"python": python, "assembly": assembly, "ptx": assembly, "amdgcn": assembly, "text": plain}
    return known.get(language.lower(), otherwise)
