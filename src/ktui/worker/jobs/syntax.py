"""Parses Python in any thread. In 3.11, two parses at once can end in a `SystemError`."""

import ast
import threading
from typing import Any

_parsing = threading.RLock()


def parse(source: str | bytes) -> ast.Module:
    with _parsing:
        return ast.parse(source)


def literal(text: str) -> Any:
    with _parsing:
        return ast.literal_eval(text)
