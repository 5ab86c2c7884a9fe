"""Short names for kernels whose signatures are long."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from rapidfuzz.distance import Prefix

_ANONYMOUS = re.compile(r"\(anonymous namespace\)::|<?unnamed>::")
_CAST = re.compile(r"\((?:unsigned )?(?:int|bool|long)\)(?=-?\d)")
_NAMESPACE = re.compile(r"\b\w+::")
_WORD = re.compile(r"-?[\w#.]+")
_SHOWN_WORDS = 3
_LONGEST_SIGNATURE = 4000


@functools.lru_cache(maxsize=4096)
def bare_name(signature: str) -> str:
    """`void ns::kernel<int>(float *)` is `kernel`."""
    depth, outside = 0, []
    for character in _ANONYMOUS.sub("", signature):
        if character == "(" and not depth:
            break
        depth += character == "<"
        outside += [] if depth else [character]
        depth -= character == ">" and depth > 0
    return "".join(outside).strip().rpartition("::")[2].rpartition(" ")[2] or signature


def templated_name(signature: str) -> str:
    """`void ns::kernel<(int)4>(float *)` is `kernel<4>`."""
    name = bare_name(signature)
    _, _, rest = _CAST.sub("", _ANONYMOUS.sub("", signature)).partition(f"{name}<")
    depth = 1
    for end, character in enumerate(rest):
        depth += (character == "<") - (character == ">")
        if not depth:
            return f"{name}<{rest[:end].strip()}>"
    return f"{name}<{rest}>" if rest else name


def short_names(signatures: Iterable[str], width: int = 60) -> dict[str, str]:
    """Names each kernel, keeping of long template arguments what tells it from its namesakes."""
    namesakes: dict[str, list[str]] = defaultdict(list)
    for signature in dict.fromkeys(signatures):
        namesakes[bare_name(signature)].append(signature)
    short: dict[str, str] = {}
    for name, alike in namesakes.items():
        whole = [_NAMESPACE.sub("", templated_name(signature)) for signature in alike]
        if max(map(len, whole)) <= width and len(set(whole)) == len(whole):
            short |= dict(zip(alike, whole, strict=True))
        elif len(alike) == 1:
            short[alike[0]] = f"{name}<…>" if whole[0] != name else name
        else:
            words = [
                _WORD.findall(_NAMESPACE.sub("", _CAST.sub("", each[:_LONGEST_SIGNATURE]))) for each in alike
            ]
            for signature, own in zip(alike, _telling_words(words), strict=True):
                short[signature] = f"{name}<…{'…'.join(own[-_SHOWN_WORDS:])}…>" if own else name
    names = sorted(set(short.values()))
    # In sorted order, a name has most in common with one of its neighbours.
    shared = [0, *(Prefix.similarity(*pair) for pair in itertools.pairwise(names)), 0]
    cut = {name: _cut(name, max(shared[at : at + 2]), width) for at, name in enumerate(names)}
    return {signature: cut[name] for signature, name in short.items()}


def _cut(name: str, differs_at: int, width: int) -> str:
    """Keeps the start of a long name, and the place where it parts from the most similar one."""
    if len(name) <= width:
        return name
    head = width // 3
    start = min(differs_at - head // 2, len(name) - (width - head - 1))
    if differs_at >= width - head // 2 and start > head:
        name = f"{name[:head]}…{name[start:]}"
    return name if len(name) <= width else f"{name[: width - 1]}…"


def _telling_words(signatures: Sequence[Sequence[str]]) -> list[list[str]]:
    """Gives each signature the words at which it parts from the others, as the forks of a trie do."""
    telling: list[list[str]] = [[] for _ in signatures]
    pending = [(0, list(range(len(signatures))))]
    while pending:
        position, members = pending.pop()
        forks: dict[str, list[int]] = defaultdict(list)
        for member in members:
            words = signatures[member]
            forks[words[position] if position < len(words) else ""].append(member)
        for word, branch in forks.items():
            for member in branch if word and len(forks) > 1 else ():
                telling[member].append(word)
            if word and len(branch) > 1:
                pending.append((position + 1, branch))
    return telling
