"""The lines around ncu's tables in a log: the marks of a launcher, and ncu's own progress."""

import re
from collections import defaultdict

from ktui.model.text import plural

_MARKED_LINE = re.compile(r'^(.{0,80}?)(?:    Section: |"ID","Process ID"|==PROF== Connected)', re.MULTILINE)
_TIME = re.compile(r"(?:\d{4}-\d\d-\d\d.)?\d\d:\d\d:\d\d[\d.,]*")
_PROFILED = re.compile(r"\.100% - \d+ pass")
_ERROR = re.compile(r"==ERROR== (?!The application returned)(.{1,200})")


def without_prefixes(text: str) -> str:
    """Takes off what `mpirun --tag-output`, `srun -l` or a log's clock puts before each line.

    Ranks print at once, so the lines of each are put together.
    """
    marked = _MARKED_LINE.search(text)
    if marked is None or not marked[1].strip():
        return text
    words = re.split(r"\d+", marked[1].lstrip())
    prefix = re.compile(" *" + r"\d+".join(map(re.escape, words)))
    *lines, unfinished = text.split("\n")
    by_rank: dict[str, list[str]] = defaultdict(list)
    for line in lines:
        found = prefix.match(line)
        by_rank[_TIME.sub("T", found[0]) if found else ""].append(line[found.end() :] if found else line)
    # The unfinished line of a program stands before one line of ncu's, not before most of them.
    if 2 * sum(map(bool, by_rank.get("", ()))) > len(lines):
        return text
    return "\n".join(
        [*(line for own in by_rank.values() for line in own), prefix.sub("", unfinished, count=1)]
    )


def losses(text: str, launches: int) -> list[str]:
    """Says what ncu's own messages show to be missing from a log with that many launches."""
    profiled, found = len(_PROFILED.findall(text)), []
    if profiled > launches:
        found.append(f"ncu profiled {plural(profiled, 'launch', 'launches')}, but the log holds {launches}.")
    if error := _ERROR.search(text):
        found.append(f"ncu reported an error: {error[1].strip().removesuffix('.')}.")
    return found
