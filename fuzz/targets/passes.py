"""Compiler passes."""

from fuzz.target import SEPARATOR, Target
from ktui.analysis import diff

IR = (
    b"for i in range(4):\n    a[i] = b[i] + 1\nc = 2"
    + SEPARATOR
    + b"for j in range(4):\n    a[j] = b[j] + 2\nc = 2"
)


def _diff(data: bytes) -> None:
    before, _, after = (part.decode(errors="replace") for part in data.partition(SEPARATOR))
    found = diff.diff_texts(before, after)
    assert [row.old for row in found.rows if row.old is not None] == list(range(len(found.old_lines)))
    diff.unified_text(found), diff.count_changes(before, after)
    diff.changed_ranges(found, before.partition("\n")[0], after.partition("\n")[0], with_renames=True)


TARGETS = {
    "diff": Target(_diff, lambda: [IR]),
}
