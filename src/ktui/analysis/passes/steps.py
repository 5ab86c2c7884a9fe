"""Questions about a kernel's passes: when text came or went, where two builds part, what made a line."""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from rapidfuzz.distance import Indel

from ktui.analysis.passes.diff import count_changes, diff_texts
from ktui.analysis.passes.variables import scan
from ktui.model.kernel import Kernel
from ktui.model.passes import UNPRINTED, Link, Sighting, Snapshot, Step
from ktui.model.task import Task

INPUT = "Input IR"
SOURCE = "Generated source"

TOPICS = {
    "barriers": r"\w*(?:barrier|storage_sync|sync_?(?:threads|warp|grid)|(?:set|wait)_flag)\w*",
    "fences and waits": r"\w*(?:fence|wait)\w*",
    "asynchronous copies": r"\w*(?:tma_|cp_async|async_copy)\w*",
    "matrix instructions": r"\w*(?:mma|mfma)\w*",
    "atomics": r"\w*atomic\w*",
    "bounds checks and branches": r"\bif_then_else\b|\bif\b",
}
"""Things that the IR spells in several ways."""

_NUMBERING = re.compile(r"_\d+$")


def steps_of(kernel: Kernel) -> list[Step]:
    steps = [Step("input", INPUT, first.before, first.before) for first in kernel.passes[:1]]
    for number, one in enumerate(kernel.passes):
        after = one.after or one.before
        step = Step("pass", one.name, _comparable(one.before, after), after, one.occurrence, number)
        facts = replace(step, added=one.added, removed=one.removed, seconds=one.seconds, nested=one.nested)
        steps.append(replace(facts, failed=one.after is None and kernel.error is not None))
    if kernel.source:
        steps.append(Step("source", SOURCE, kernel.source, kernel.source))
    return steps


def _comparable(before: Snapshot, after: Snapshot) -> Snapshot:
    """A pass that translates one IR into another starts from nothing, since their rows do not compare."""
    if after.syntax == UNPRINTED:
        return after
    return before if before.syntax == after.syntax else Snapshot("", syntax=after.syntax)


def compare_steps(before: Kernel, after: Kernel, task: Task | None = None) -> list[Step]:
    """The steps of both builds in order, each with the difference between the builds at that point."""
    old, new = ([step for step in steps_of(kernel) if not step.nested] for kernel in (before, after))
    was, now = (steps[0].before if steps else Snapshot("") for steps in (old, new))
    counts: dict[tuple[str, str], tuple[int, int]] = {}
    compared: list[Step] = []
    for first, second in _aligned(old, new):
        (task or Task()).check()
        step = second or first
        assert step
        was, now = first.after if first else was, second.after if second else now
        if step.kind == "source" and not (first and second):
            was = now = step.after
        if unprinted := next((one for one in (was, now) if one.syntax == UNPRINTED), None):
            was = now = unprinted
        if (texts := (was.text, now.text)) not in counts:
            counts[texts] = count_changes(*texts)
        added, removed = counts[texts]
        step = replace(step, before=was, after=now, added=added, removed=removed, seconds=None)
        if first and second:
            compared.append(replace(step, failed=first.failed or second.failed))
        elif second:
            compared.append(replace(step, only_in="after"))
        else:
            # Its occurrence counts in the other build, so it could clash with a key of this one.
            clashes = sum(other.name == step.name for other in new)
            compared.append(
                replace(step, only_in="before", number=None, occurrence=step.occurrence + clashes)
            )
    return compared


def _aligned(old: Sequence[Step], new: Sequence[Step]) -> list[tuple[Step | None, Step | None]]:
    pairs: list[tuple[Step | None, Step | None]] = []
    for block in Indel.opcodes([step.name for step in old], [step.name for step in new]):
        pairs += itertools.zip_longest(
            old[block.src_start : block.src_end], new[block.dest_start : block.dest_end]
        )
    return sorted(pairs, key=lambda pair: any(step and step.kind == "source" for step in pair))


def first_parting(compared: Sequence[Step]) -> Step | None:
    return next((step for step in compared if step.changed or step.failed), None)


def first_parting_in_code(compared: Sequence[Step], attributes: re.Pattern[str]) -> Step | None:
    """Leaves out functions' attributes, in which builds for two targets differ from the start."""
    for step in compared:
        if step.changed and any(
            count_changes(*(attributes.sub("", s.text) for s in (step.before, step.after)))
        ):
            return step
    return None


def pattern_for(text: str) -> re.Pattern[str]:
    """A topic, or literal text in which capitals make case matter."""
    return re.compile(TOPICS.get(text) or re.escape(text), re.IGNORECASE if text == text.lower() else 0)


def sightings(steps: Sequence[Step], pattern: re.Pattern[str]) -> list[Sighting]:
    """The steps that change how many lines match. Text that only the source has appears there."""
    count = _line_counter(pattern)
    found: list[Sighting] = []
    for index, step in enumerate(steps):
        if step.nested or _is_side_branch(steps, index):
            continue
        if step.kind == "pass":
            sighting = Sighting(step, count(step.before), count(step.after))
        else:
            sighting = Sighting(step, 0, 0 if found else count(step.after))
        if sighting.before != sighting.after:
            found.append(sighting)
    return found


def unequal_sightings(compared: Sequence[Step], pattern: re.Pattern[str]) -> list[Sighting]:
    """The steps after which two builds have unequal numbers of matching lines, less repeats of a pair."""
    count = _line_counter(pattern)
    found: list[Sighting] = []
    for step in compared:
        counts = count(step.before), count(step.after)
        if counts[0] != counts[1] and not (found and counts == (found[-1].before, found[-1].after)):
            found.append(Sighting(step, *counts))
    return found


def _line_counter(pattern: re.Pattern[str]) -> Callable[[Snapshot], int]:
    @functools.cache
    def count(text: str) -> int:
        return sum(bool(pattern.search(line)) for line in text.split("\n"))

    return lambda snapshot: count(snapshot.text)


def _is_side_branch(steps: Sequence[Step], index: int) -> bool:
    """The host's half is filtered out of a module that the next pass then takes whole again."""
    step, following = steps[index], steps[index + 1 : index + 2]
    return step.changed and any(
        not other.nested and other.before.text == step.before.text for other in following
    )


def origin(steps: Sequence[Step], index: int, row: int) -> tuple[Step, int] | None:
    """The latest step before `index` that wrote or edited a row of that step's input, and its row there."""
    text = steps[index].before.text
    for step in reversed(steps[:index]):
        if step.after.text != text:
            continue
        if step.kind == "input":
            return step, row
        found = next(one for one in diff_texts(step.before.text, text).rows if one.new == row)
        if found.kind == "changed" or found.old is None:
            return step, row
        text, row = step.before.text, found.old
    return None


def link_declarations(snapshot: Snapshot, kernel: Kernel, python: str, declaration: str) -> Snapshot:
    """Ties the rows that declare a buffer to the line that does, by name: the compiler keeps no such link."""
    buffers = {buffer.name for buffer in kernel.buffers}
    declared: dict[str, int] = {}
    for number, line in enumerate(python.split("\n"), 1):
        match = re.match(declaration, line)
        if match and match[1] in buffers and number >= (kernel.line or 0):
            declared.setdefault(match[1], number)
    links = {link.row: link for link in snapshot.links}
    for row, text in enumerate(snapshot.text.split("\n") if declared else ()):
        scanned = scan(text.strip())
        names = [scanned.names[position] for position in scanned.binds]
        if len(names) == 1 and (
            found := declared.get(names[0]) or declared.get(_NUMBERING.sub("", names[0]))
        ):
            links.setdefault(row, Link(row, found, exact=False))
    return replace(snapshot, links=tuple(links[row] for row in sorted(links)))


def links_to(snapshot: Snapshot, line: int) -> list[Link]:
    """The rows that came from a Python line, the exact ones first."""
    found = (link for link in snapshot.links if link.line == line)
    return sorted(found, key=lambda link: (not link.exact, link.row))
