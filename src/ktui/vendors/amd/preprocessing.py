"""Whether assembly goes through the C preprocessor. What is checked must be what is built."""

import re

# `#` also starts a comment, so with a space after it only what prose would not say counts.
_PLAIN_DIRECTIVE = re.compile(
    r'^[ \t]*#(?:(?:define|ifn?def)[ \t]+\w|[ \t]*(?:include[ \t]*["<]|(?:define|ifn?def)[ \t]+[A-Z_]{2}))',
    re.MULTILINE,
)
_ANY_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:define|include|if|ifn?def)\b", re.MULTILINE)


def needs_preprocessing(path: str, text: str) -> bool:
    return "#" in text and bool((_ANY_DIRECTIVE if path.endswith(".S") else _PLAIN_DIRECTIVE).search(text))
