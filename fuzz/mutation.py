"""Edits that keep an input's syntax, so that it gets past the parser to the code that trusts its values."""

import re
from random import Random

_VALUE = re.compile(rb'-?\d+(?:\.\d+)?|"[A-Za-z][^"\n]*"|""|[A-Za-z_]\w*|\[\]|\{\}')
_NUMBERS = [
    *(str(number).encode() for number in (0, 1, -1, 255, 2**31, 2**32, 2**60, 2**63, -(2**63), 2**64)),
    *(b"0.5", b"1e308", b"-1e308", b"1e-320", b"1e999", b"9" * 400, b"9" * 5000, "²".encode(), b"nan"),
]
_OTHERS = [
    b"",
    b"null",
    b"true",
    b"[]",
    b"{}",
    b'""',
    b"[[1]]",
    b'"\\ud800"',
    b'"\xff"',
    b'"\\u0000"',
    b"N/A",
]
_PIECES = [
    b'\\"',
    b" (",
    b"a.",
    b"1,",
    b"/*",
    b"<a>",
    b'{"a":',
    *(bytes([byte]) for byte in b"1a \n\"'([,|\\-="),
]
RUN_BYTES = 100_000


def mutate(data: bytes, random: Random) -> bytes:
    """Puts an extreme value, or one from elsewhere in the input, in the place of a few others."""
    for _ in range(random.randint(1, 3)):
        old, other = (_VALUE.search(data, random.randrange(len(data) + 1)) for _ in range(2))
        if old and other:
            pools = [_NUMBERS, _NUMBERS if old[0][-1:].isdigit() else [other[0]], _OTHERS, [other[0]]]
            data = data[: old.start()] + random.choice(random.choice(pools)) + data[old.end() :]
    return data


def stretch(data: bytes, random: Random) -> bytes:
    """Inserts a long run of one piece, on which a pattern that backtracks takes quadratic time."""
    at, piece = random.randrange(len(data) + 1), random.choice(_PIECES)
    return data[:at] + piece * (RUN_BYTES // len(piece)) + b"x" + data[at:]


def damage(data: bytes, random: Random) -> bytes:
    """Overwrites a few bytes, as a binary format needs."""
    at = random.randrange(len(data) + 1)
    patch = random.choice([b"\0", b"\xff", random.randbytes(1)]) * random.choice((1, 1, 2, 4, 8))
    return data[:at] + patch + data[at + len(patch) :]
