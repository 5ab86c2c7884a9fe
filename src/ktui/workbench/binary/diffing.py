"""What changed between two binaries: each kernel's resources, and its instructions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal, NamedTuple

from ktui.model.binary import Field, Function, Instruction, Listing
from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.model.text import Span, plain_text, plural
from ktui.workbench.bench import Bench
from ktui.workbench.binary.files import BinaryFile, BinaryObject
from ktui.workbench.binary.listings import disassemble, short_name
from ktui.workbench.binary.survey import summarise

_ADDRESS_FIELDS = ("OFFSET", "OFFSETS", "CBANK")
_COSTS = ("vgprs", "agprs", "sgprs", "lds_bytes", "scratch_bytes", "vgpr_spills", "sgpr_spills")

Step = tuple[Instruction | None, Instruction | None]


@dataclass(frozen=True)
class Change:
    kernel: str
    """Empty for a change of the whole object."""
    kind: Literal["added", "removed", "resource", "descriptor", "arguments", "instructions", "target", "name"]
    field: str = ""
    before: int | str | None = None
    after: int | str | None = None
    added: int = 0
    removed: int = 0
    hunks: Sequence[Sequence[Step]] = ()
    target: str = ""
    functions: tuple[Function, Function] | None = None
    """Before and after, if both sides have it."""


@dataclass(frozen=True)
class BinaryDiff:
    before: Location
    after: Location
    changes: Sequence[Change]
    compared: int
    """Pairs of kernels or functions."""

    def regressions(self, percent: float) -> list[Change]:
        """The registers, memory and spills that grew by more than `percent`."""
        return [
            change
            for change in self.changes
            if change.field in _COSTS and isinstance(change.before, int) and isinstance(change.after, int)
            if change.after > change.before * (1 + percent / 100)
        ]


def diff_binaries(
    bench: Bench, before: BinaryFile, after: BinaryFile, task: Task | None = None
) -> BinaryDiff:
    """Objects pair up by target, and kernels by name. Where each side has only one, those are the pair."""
    task = task or Task()
    before.require_recognised()
    after.require_recognised()
    old, new = _by_target(before, task), _by_target(after, task)
    if len(old) == len(new) == 1:
        new = dict(zip(old, new.values(), strict=True))
    elif not old.keys() & new.keys():
        raise InputError(f"{before.location} and {after.location} have no target in common.")
    lone = min(len(old), len(new)) == 1
    changes = [Change("", "removed", target=key[0]) for key in old if key not in new and not lone]
    changes += [Change("", "added", target=key[0]) for key in new if key not in old and not lone]
    compared = 0
    for key in (key for key in old if key in new):
        part = diff_objects(bench, before.load(old[key], task), after.load(new[key], task), task)
        changes += part.changes
        compared += part.compared
    return BinaryDiff(before.location, after.location, changes, compared)


def diff_objects(bench: Bench, before: BinaryObject, after: BinaryObject, task: Task) -> BinaryDiff:
    old, new = _functions(before), _functions(after)
    pairs = [(old[name], new[name]) for name in old if name in new]
    gone, come = [old[n] for n in old if n not in new], [new[n] for n in new if n not in old]
    changes = (
        [Change("", "target", "target", before.target, after.target)] if before.target != after.target else []
    )
    if len(gone) == len(come) == 1 and not any(first.usage for first, _ in pairs):
        changes.append(Change(come[0].name, "name", "name", gone[0].name, come[0].name, target=after.target))
        pairs.append((gone.pop(), come.pop()))
    changes += [Change(function.name, "removed", target=before.target) for function in gone]
    changes += [Change(function.name, "added", target=after.target) for function in come]
    differing = [
        (first, second)
        for first, second in pairs
        if before.target != after.target
        or before.blob.read(first.offset, first.size) != after.blob.read(second.offset, second.size)
    ]
    listings = zip(
        disassemble(bench, before, [first for first, _ in differing], task),
        disassemble(bench, after, [second for _, second in differing], task),
        strict=True,
    )
    edited = {second.function: _instructions(first, second, after.target) for first, second in listings}
    for first, second in pairs:
        task.check()
        found = [*_resources(before, first, after, second), *filter(None, [edited.get(second)])]
        changes += [replace(change, functions=(first, second)) for change in found]
    return BinaryDiff(before.file.location, after.file.location, changes, len(pairs))


def _by_target(file: BinaryFile, task: Task) -> dict[tuple[str, int], int]:
    found: dict[tuple[str, int], int] = {}
    seen: Counter[str] = Counter()
    for index in file.without_empty(file.contents, task):
        label = file.members[index].label
        found[label, seen[label]] = index
        seen[label] += 1
    return found


def _functions(subject: BinaryObject) -> dict[str, Function]:
    if subject.problem:
        raise InputError(subject.problem)
    return {function.name: function for function in subject.code.functions} if subject.code else {}


def _instructions(before: Listing, after: Listing, target: str) -> Change | None:
    from ktui.analysis.binary.listing_diff import diff_listings

    diff = diff_listings(before, after)
    if not (hunks := list(diff.hunks())):
        return None
    counts = len(diff.rows) - diff.added, len(diff.rows) - diff.removed
    return Change(
        after.function.name, "instructions", "instructions", *counts, diff.added, diff.removed, hunks, target
    )


def _resources(
    before: BinaryObject, first: Function, after: BinaryObject, second: Function
) -> Iterator[Change]:
    if not (first.usage and second.usage):
        return
    for (kind, old), (_, new) in zip(_facts(before, first), _facts(after, second), strict=True):
        for name in old | new:
            if old.get(name) != new.get(name):
                yield Change(second.name, kind, name, old.get(name), new.get(name), target=after.target)


def _facts(
    subject: BinaryObject, function: Function
) -> Iterator[tuple[Literal["resource", "descriptor", "arguments"], dict[str, Any]]]:
    summary, code = summarise(subject, function), subject.code
    fit = summary.occupancy
    yield "resource", vars(summary.usage) | {"resident_waves": fit and fit.waves}
    yield "descriptor", dict(_leaves(code.descriptor(function) if code else ()))
    metadata = code and code.metadata(function)
    table = metadata.arguments if metadata else None
    yield (
        "arguments",
        {
            f"argument {row.cells[0]}": ", ".join(
                f"{title.lower()} {cell}"
                for title, cell in zip(table.columns[1:], row.cells[1:], strict=True)
                if cell != ""
            )
            for row in table.rows
        }
        if table
        else {},
    )


def _leaves(fields: Sequence[Field]) -> Iterator[tuple[str, str]]:
    for field in fields:
        if field.children:
            yield from _leaves(field.children)
        elif field.name.startswith(("ACCUM", "KERNARG")) or not field.name.endswith(_ADDRESS_FIELDS):
            yield field.name, field.value


def step_spans(step: Step) -> list[Span]:
    old, new = step
    shown = new or old
    if shown is None:
        return []
    if old and new:
        return [(f"  {shown.address:6x}  ", "address"), (shown.text, "")]
    # Two jumps to different places can have the same text.
    leads = "" if shown.target is None else f"  // to {shown.note or hex(shown.target)}"
    return [(f"{'+' if new else '-'} {shown.address:6x}  ", ""), (shown.text, ""), (leads, "muted")]


def change_text(change: Change) -> str:
    if change.kind in ("added", "removed"):
        return f"{change.kind} {'' if change.kernel else f'object for {change.target}'}".strip()
    before, after = ("unknown" if value is None else value for value in (change.before, change.after))
    counts = f" (+{change.added} -{change.removed})" if change.kind == "instructions" else ""
    return f"{change.field}: {before} → {after}{counts}"


def diff_verdict(diff: BinaryDiff) -> str:
    if not diff.changes:
        functions = plural(diff.compared, "function")
        return f"No change in the resources or instructions of {functions}, addresses aside."
    changed = {(change.target, change.kernel) for change in diff.changes if change.kernel}
    return f"{plural(len(diff.changes), 'change')} in {plural(len(changed), 'function')}, addresses aside."


class DiffLine(NamedTuple):
    spans: list[Span]
    step: Step | None = None
    change: Change | None = None


def diff_lines(diff: BinaryDiff, readable: Mapping[str, str]) -> Iterator[DiffLine]:
    yield DiffLine([(f"- {diff.before}", "muted")])
    yield DiffLine([(f"+ {diff.after}", "muted")])
    yield DiffLine([(diff_verdict(diff), "strong")])
    for (target, kernel), changes in groupby(diff.changes, key=lambda change: (change.target, change.kernel)):
        yield DiffLine([])
        if kernel:
            yield DiffLine([(short_name(kernel, readable), "heading"), (f"  {target}", "muted")])
        for change in changes:
            yield DiffLine([(f"  {change_text(change)}", "")], None, change)
            for hunk in change.hunks:
                yield DiffLine([("  …", "muted")], None, change)
                yield from (DiffLine(step_spans(step), step, change) for step in hunk)


def diff_record(diff: BinaryDiff) -> dict[str, Any]:
    def record(change: Change) -> dict[str, Any]:
        fields = {name: value for name, value in vars(change).items() if name not in ("hunks", "functions")}
        hunks = ("\n".join(plain_text(step_spans(step)) for step in hunk) for hunk in change.hunks)
        return {**fields, "diff": "\n@@\n".join(hunks)}

    return {
        "before": str(diff.before),
        "after": str(diff.after),
        "changes": [record(c) for c in diff.changes],
    }
