"""Short names for kernels whose signatures are long."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

_ANONYMOUS = re.compile(r"\(anonymous namespace\)::|<?unnamed>::")
_CAST = re.compile(r"\((?:unsigned )?(?:int|bool|long)\)(?=-?\d)")
_NAMESPACE = re.compile(r"\b\w+::")
_WORD = re.compile(r"-?[\w#.]+")
_NAME_PART = re.compile(r"[^\W_]+")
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
    return _told_apart(_cut_to(short, width))


def _cut_to(names: dict[str, str], width: int) -> dict[str, str]:
    """Libraries spell a kernel's parameters into its name, which is cut as a template's would be."""
    alike: dict[str, list[str]] = defaultdict(list)
    for signature, name in names.items():
        if len(name) > width:
            alike[name[: width // 3]].append(signature)
    cut = {}
    for head, members in alike.items():
        words = [_NAME_PART.findall(names[each][len(head) : _LONGEST_SIGNATURE]) for each in members]
        for signature, own in zip(members, _telling_words(words), strict=True):
            text = "…".join((head, *own[-_SHOWN_WORDS:])) if own else names[signature]
            cut[signature] = f"{text[: width - 1]}…"
    return names | cut


def _told_apart(names: dict[str, str]) -> dict[str, str]:
    seen: Counter[str] = Counter()
    numbered = {}
    for signature, name in names.items():
        seen[name] += 1
        numbered[signature] = name if seen[name] == 1 else f"{name} #{seen[name]}"
    return numbered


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
