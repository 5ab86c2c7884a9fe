"""Lists the hosts that an OpenSSH config names. ssh itself interprets everything else."""

import contextlib
import glob
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from ktui.config.checking import host_name_fault
from ktui.model.errors import InputError
from ktui.storage.files import read_text

FILE_LIMIT = 4 * 2**20
INCLUDE_LIMIT = 1000

_LINE = re.compile(r"\s*(host|hostname|user|include|match)\b\s*=?(.*)", re.IGNORECASE)


def config_file(ssh_command: str) -> str:
    words = shlex.split(ssh_command)
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word.startswith("-F"):
            return os.path.expandvars(os.path.expanduser(word[2:] or following))
    return os.path.expanduser("~/.ssh/config")


def named_hosts(path: str) -> dict[str, str]:
    """Each name that is not a pattern, with the `USER@HOSTNAME` that its own blocks give."""
    blocks: dict[str, dict[str, str]] = {}
    current: list[str] = []
    for keyword, values in _directives(path):
        if keyword in ("host", "match"):
            current = [name for name in values if keyword == "host" and not host_name_fault(name)]
            for name in current:
                blocks.setdefault(name, {})
        else:
            for name in current:
                blocks[name].setdefault(keyword, values[0].replace("%h", name))
    return {
        name: (f"{block['user']}@" if "user" in block else "") + block.get("hostname", name)
        for name, block in blocks.items()
    }


def _directives(path: str) -> Iterator[tuple[str, list[str]]]:
    seen = {os.path.realpath(path)}
    files = [_lines(path)]
    while files:
        keyword, values = next(files[-1], ("", []))
        if not keyword:
            files.pop()
        elif keyword != "include":
            yield keyword, values
        else:
            for included in reversed(_matching(values)):
                if included not in seen and len(seen) < INCLUDE_LIMIT:
                    seen.add(included)
                    files.append(_lines(included))


def _matching(patterns: list[str]) -> list[str]:
    with contextlib.suppress(ValueError):
        paths = (os.path.join(os.path.expanduser("~/.ssh"), os.path.expanduser(one)) for one in patterns)
        return [os.path.realpath(found) for path in paths for found in sorted(glob.glob(path))]
    return []


def _lines(path: str) -> Iterator[tuple[str, list[str]]]:
    with contextlib.suppress(InputError):
        for match in filter(None, map(_LINE.match, read_text(Path(path), FILE_LIMIT).split("\n"))):
            with contextlib.suppress(ValueError):
                if values := shlex.split(match[2], comments=True):
                    yield match[1].lower(), values
