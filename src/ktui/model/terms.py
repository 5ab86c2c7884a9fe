"""Puts ktui's own sentences into a vendor's words."""

import functools
import re
from collections.abc import Mapping


def in_terms(text: str, terms: Mapping[str, str]) -> str:
    """Replaces whole words in one pass. A plural keeps its `s`, and a capital stays one."""
    if not terms:
        return text

    def replaced(match: re.Match[str]) -> str:
        word = match[1]
        own = terms.get(word) or terms.get(word[0].lower() + word[1:]) or word
        return (own[0].upper() + own[1:] if word[0].isupper() else own) + match[2]

    return _pattern(tuple(terms)).sub(replaced, text)


@functools.lru_cache(maxsize=8)
def _pattern(words: tuple[str, ...]) -> re.Pattern[str]:
    spellings = {form for word in words if word for form in (word, word[0].upper() + word[1:])}
    choices = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<!\w)({choices})(s?)(?!\w)")
