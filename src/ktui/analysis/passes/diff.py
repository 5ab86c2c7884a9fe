"""Compares two texts of IR or generated code.

Two things are not changes: a variable that only has a new name, and a line that is only indented anew
because a block around it came or went. Using another variable, or leaving a block, is a change.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence

from rapidfuzz.distance import Indel

from ktui.analysis.passes.variables import UNBOUND, Variable, resolve, scan
from ktui.model.diff import Diff, DiffRow, Range
from ktui.model.passes import UNPRINTED, Snapshot

Pair = tuple[int, int]

CONTEXT_LINES = 3
_SIMILAR_ENOUGH = 0.55
_PAIRING_LIMIT = 20_000
"""Comparisons spent on one block of changed lines. A larger block is paired in order."""
_COMPARED_COLUMNS = 4000
_NUMBERING = "_0123456789"
_TOKEN = re.compile(r"\w+|\S")


def count_changes(before: str, after: str) -> tuple[int, int]:
    """Lines added and removed."""
    if before == after:
        return 0, 0
    old, new = _read(before), _read(after)
    kept = len(_kept_lines(old, new))
    return len(new.lines) - kept, len(old.lines) - kept


@functools.lru_cache(maxsize=16)
def diff_texts(before: str, after: str) -> Diff:
    if before == after:
        lines = split_lines(after)
        return Diff(lines, lines, [DiffRow("same", row, row) for row in range(len(lines))])
    old, new = _read(before), _read(after)
    kept = _kept_lines(old, new)
    rows: list[DiffRow] = []
    renames: dict[str, frozenset[str]] = {}
    for removed, added, pair in _gaps(kept, len(old.lines), len(new.lines)):
        rows += _pair_edits(old, new, removed, added)
        if pair:
            names = zip(old.scanned[pair[0]].names, new.scanned[pair[1]].names, strict=True)
            renamed = [(was, now) for was, now in names if was != now]
            renames |= {was: renames.get(was, frozenset()) | {now} for was, now in renamed}
            rows.append(DiffRow("renamed" if renamed else "same", *pair))
    return Diff(old.lines, new.lines, rows, len(new.lines) - len(kept), len(old.lines) - len(kept), renames)


def split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def changed_ranges(diff: Diff, old: str, new: str, *, with_renames: bool = False) -> tuple[list[Range], ...]:
    """The characters that differ between two versions of a line: in the old one, and in the new.

    An empty range stands where the other version has more.
    """
    was, now = list(_TOKEN.finditer(old)), list(_TOKEN.finditer(new))
    old_ranges: list[Range] = []
    new_ranges: list[Range] = []
    common = _common([token[0] for token in was], [token[0] for token in now])
    for removed, added, _ in _gaps(common, len(was), len(now)):
        is_rename = len(removed) == len(added) and all(
            now[j][0] in diff.renames.get(was[i][0], ()) for i, j in zip(removed, added, strict=True)
        )
        if with_renames or not is_rename:
            for ranges, tokens, span in ((old_ranges, was, removed), (new_ranges, now, added)):
                if span:
                    _extend(ranges, tokens[span[0]].start(), tokens[span[-1]].end())
                elif (removed or added) and tokens:
                    point = tokens[span.start - 1].end() if span.start else 0
                    ranges.append((point, point))
    return old_ranges, new_ranges


def near_changes(diff: Diff, context: int = CONTEXT_LINES) -> set[int]:
    """The positions in `diff.rows` of the changes and the rows around them."""
    return {
        near
        for index, row in enumerate(diff.rows)
        if row.kind == "changed"
        for near in range(max(0, index - context), min(index + context + 1, len(diff.rows)))
    }


def unified_text(diff: Diff, context: int = CONTEXT_LINES) -> str:
    """Hunks in the unified format, with context lines as they are afterwards. Empty without changes."""
    shown = near_changes(diff, context)
    lines: list[str] = []
    old_count = new_count = 0
    for is_shown, group in itertools.groupby(enumerate(diff.rows), lambda item: item[0] in shown):
        rows = [row for _, row in group]
        olds, news = sum(row.old is not None for row in rows), sum(row.new is not None for row in rows)
        if is_shown:
            lines.append(f"@@ -{old_count + bool(olds)},{olds} +{new_count + bool(news)},{news} @@")
            for changed, run in itertools.groupby(rows, lambda row: row.kind == "changed"):
                block = list(run)
                lines += [f"-{diff.old_lines[row.old]}" for row in block if changed and row.old is not None]
                sign = "+" if changed else " "
                lines += [sign + diff.new_lines[row.new] for row in block if row.new is not None]
        old_count, new_count = old_count + olds, new_count + news
    return "".join(f"{line}\n" for line in lines)


class _Text:
    def __init__(self, text: str) -> None:
        self.lines = split_lines(text)
        self.bare = [line.strip() for line in self.lines]
        self.indents = [len(line) - len(line.lstrip()) for line in self.lines]
        self.scanned = [scan(line) for line in self.bare]
        self.shapes = [line.shape for line in self.scanned]

    @functools.cached_property
    def variables(self) -> list[list[Variable]]:
        return resolve(self.scanned)

    @functools.cached_property
    def names(self) -> set[str]:
        return {name for line in self.scanned for name in line.names}

    def enclosing(self, kept: set[int]) -> list[int | None]:
        """For each row, the innermost of the `kept` rows whose block holds it."""
        found: list[int | None] = []
        blocks: list[int] = []
        for row, indent in enumerate(self.indents):
            while self.bare[row] and blocks and self.indents[blocks[-1]] >= indent:
                blocks.pop()
            found.append(blocks[-1] if blocks else None)
            if row in kept and self.bare[row].endswith((":", "{")):
                blocks.append(row)
        return found


# One pass's output is the next one's input.
_read = functools.lru_cache(maxsize=4)(_Text)


def _kept_lines(old: _Text, new: _Text) -> list[Pair]:
    """Equal lines make the surest anchors, but mislead when every numbered name has shifted: try both."""
    anchored: list[Pair] = []
    for removed, added, pair in _gaps(_common(old.bare, new.bare), len(old.lines), len(new.lines)):
        if removed and added:
            alike = _common(old.shapes[removed.start : removed.stop], new.shapes[added.start : added.stop])
            anchored += [(removed[i], added[j]) for i, j in alike]
        if pair:
            anchored.append(pair)
    kept = _confirm(old, new, anchored)
    if len(kept) < min(len(old.lines), len(new.lines)):
        by_shape = _common(old.shapes, new.shapes)
        if len(by_shape) > len(kept):
            return max(kept, _confirm(old, new, by_shape), key=len)
    return kept


def _confirm(old: _Text, new: _Text, pairs: list[Pair]) -> list[Pair]:
    """Of pairs of lines with one shape, those that still mean the same."""
    if any(old.bare[i] != new.bare[j] for i, j in pairs):
        pairs = _consistently_named(old, new, pairs)
    if any(old.indents[i] != new.indents[j] for i, j in pairs):
        partner: dict[int | None, int | None] = {None: None, **dict(pairs)}
        was_in, is_in = old.enclosing({i for i, _ in pairs}), new.enclosing({j for _, j in pairs})
        pairs = [(i, j) for i, j in pairs if old.lines[i] == new.lines[j] or partner[was_in[i]] == is_in[j]]
    return pairs


def _consistently_named(old: _Text, new: _Text, pairs: list[Pair]) -> list[Pair]:
    uses = [list(zip(old.variables[i], new.variables[j], strict=True)) for i, j in pairs]
    bindings = [
        (was, now)
        for (i, j), line in zip(pairs, uses, strict=True)
        for was, now in line
        if was[1] == i and now[1] == j
    ]
    # A variable's partner is settled where both are bound, else by a use under one name, else by first use.
    every = list(itertools.chain.from_iterable(uses))
    unrenamed = [(was, now) for was, now in every if was[0] == now[0]]
    partner: dict[Variable, Variable] = {}
    taken: set[Variable] = set()
    for was, now in (*bindings, *unrenamed, *every):
        if was not in partner and now not in taken and _may_be_renamed(was, now, old, new):
            partner[was] = now
            taken.add(now)
    # Swapping two loops looks like swapping their names, except that their bodies keep the old ones.
    for was, now in unrenamed:
        if was in partner and partner[was][0] != now[0]:
            del partner[was]
    return [
        pair
        for pair, line in zip(pairs, uses, strict=True)
        if all(was[0] == now[0] or partner.get(was) == now for was, now in line)
    ]


def _may_be_renamed(was: Variable, now: Variable, old: _Text, new: _Text) -> bool:
    """Two names that both texts have are two variables that changed places, unless only a number differs."""
    if UNBOUND in (was[1], now[1]):
        return False
    same_stem = was[0].rstrip(_NUMBERING) == now[0].rstrip(_NUMBERING)
    return same_stem or was[0] not in new.names or now[0] not in old.names


def _common(old: Sequence[str], new: Sequence[str]) -> list[Pair]:
    """A longest common subsequence."""
    ids: dict[str, int] = {}
    old_ids, new_ids = ([ids.setdefault(item, len(ids)) for item in side] for side in (old, new))
    blocks = Indel.editops(old_ids, new_ids).as_matching_blocks()
    return [(block.a + step, block.b + step) for block in blocks for step in range(block.size)]


def _gaps(
    pairs: Sequence[Pair], old_count: int, new_count: int
) -> Iterator[tuple[range, range, Pair | None]]:
    """Each pair after the unpaired positions before it; then those at the end, with no pair."""
    old = new = 0
    for pair in pairs:
        yield range(old, pair[0]), range(new, pair[1]), pair
        old, new = pair[0] + 1, pair[1] + 1
    yield range(old, old_count), range(new, new_count), None


def _pair_edits(old: _Text, new: _Text, removed: range, added: range) -> list[DiffRow]:
    """Sets each removed line beside the added one that it most likely became."""

    def likeness(i: int, j: int) -> float:
        was, now = old.bare[removed[i]][:_COMPARED_COLUMNS], new.bare[added[j]][:_COMPARED_COLUMNS]
        # A line that only grew or shrank a lot is still the same statement if it opens the same way.
        opening = 0.9 * Indel.normalized_similarity(was[:24], now[:24]) - 0.25
        score = max(Indel.normalized_similarity(was, now), opening)
        return score if score >= _SIMILAR_ENOUGH else 0.0

    if len(removed) * len(added) > _PAIRING_LIMIT:
        pairs = [(i, i) for i in range(min(len(removed), len(added))) if likeness(i, i)]
    else:
        pairs = _best_pairs([[likeness(i, j) for j in range(len(added))] for i in range(len(removed))])
    rows: list[DiffRow] = []
    for gone, come, pair in _gaps(pairs, len(removed), len(added)):
        rows += [DiffRow("changed", removed[i], None) for i in gone]
        rows += [DiffRow("changed", None, added[j]) for j in come]
        if pair:
            rows.append(DiffRow("changed", removed[pair[0]], added[pair[1]]))
    return rows


def _best_pairs(scores: list[list[float]]) -> list[Pair]:
    """The pairs, in order on both sides, with the highest total score."""
    height, width = len(scores), len(scores[0]) if scores else 0
    best = [[0.0] * (width + 1) for _ in range(height + 1)]
    for i, j in itertools.product(reversed(range(height)), reversed(range(width))):
        best[i][j] = max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + scores[i][j])
    pairs: list[Pair] = []
    i = j = 0
    while i < height and j < width:
        if scores[i][j] and best[i][j] == best[i + 1][j + 1] + scores[i][j]:
            pairs.append((i, j))
            i, j = i + 1, j + 1
        elif best[i][j] == best[i + 1][j]:
            i += 1
        else:
            j += 1
    return pairs


def _extend(ranges: list[Range], start: int, end: int) -> None:
    """Marks that only a comma or a bracket parts read better as one."""
    if ranges and ranges[-1][0] < ranges[-1][1] >= start - 3:
        start = ranges.pop()[0]
    ranges.append((start, end))


def count_snapshot_changes(before: Snapshot, after: Snapshot) -> tuple[int, int]:
    """Returns the rows added and removed. A pass that translates one IR into another adds them all."""
    if after is before or after.syntax == UNPRINTED:
        return 0, 0
    if before.text and before.syntax != after.syntax:
        return len(after.text.splitlines()), 0
    return count_changes(before.text, after.text)
