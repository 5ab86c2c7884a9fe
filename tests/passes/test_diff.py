import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.analysis.passes.diff import changed_ranges, count_changes, diff_texts, unified_text
from ktui.ui.panes.passes.long_lines import shorten
from tests.support import needs

IR = """def main(a: T.handle, b: T.handle):
    acc = T.alloc_buffer((8,), scope="local")
    for i in range(8):
        for j in range(8):
            acc[i] = acc[i] + a[i, j]
        T.sync()
    T.copy(acc, b)
"""
SOURCE = """void main(float* a, float* b) {
  float acc[8];
  for (int i = 0; i < 8; ++i) {
    acc[i] = a[i] * 2;
  }
}
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (IR, IR.replace("acc", "acc_1")),
        (IR, IR.replace("[i", "[i_3").replace("for i", "for i_3")),
        (IR, IR.replace("a:", "x:").replace(" a[", " x[")),
        (
            SOURCE,
            SOURCE.replace("acc", "sum")
            .replace("[i]", "[k]")
            .replace("i = 0; i < 8; ++i", "k = 0; k < 8; ++k"),
        ),
    ],
)
def test_a_renamed_variable_is_no_change(before, after):
    assert count_changes(before, after) == (0, 0)
    assert any(row.kind == "renamed" for row in diff_texts(before, after).rows)


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("T.copy(acc, b)", "T.copy(acc, a)", (1, 1)),
        ("a[i, j]", "a[j, i]", (1, 1)),
        ("T.copy(acc, b)", "T.copy(acc, unbound)", (1, 1)),
        ("T.sync", "T.fence", (1, 1)),
        ('scope="local"', 'space="local"', (1, 1)),
        ('"local"', '"shared"', (1, 1)),
        ("for i in range(8):\n        for j", "for j in range(8):\n        for i", (2, 2)),
        ("        T.sync()", "    T.sync()", (1, 1)),
        ("    T.copy(acc, b)", "    if b:\n        T.copy(acc, b)", (1, 0)),
    ],
)
def test_what_only_looks_like_one_is(old, new, counts):
    added, removed = count_changes(IR, IR.replace(old, new))
    assert 0 < added <= counts[0]
    assert removed - added == counts[1] - counts[0]


def test_one_new_variable_may_shift_every_number():
    def numbered(first):
        return [f"v_{first + n} = T.load({n})\nT.store(v_{first + n}, {n})\n" for n in range(200)]

    assert count_changes("".join(numbered(0)), "".join(["v_0 = T.new()\n", *numbered(1)])) == (1, 0)


def test_marks_inside_a_line_leave_renames_out():
    diff = diff_texts(IR, IR.replace("acc", "total").replace("+ a[i, j]", "+ a[i, j + 64]"))
    (row,) = (row for row in diff.rows if row.kind == "changed")
    new = diff.new_lines[row.new]
    assert [new[start:end] for start, end in changed_ranges(diff, diff.old_lines[row.old], new)[1]] == [
        "+ 64"
    ]


def test_a_change_far_along_a_line_is_brought_into_view():
    line = f"T.call({'x, ' * 300}CHANGED{', y' * 50})"
    start = line.index("CHANGED")
    shown = "".join(text for text, _ in shorten([(line, "")], [(start, start + 7)], 50))
    assert shown.startswith("T.call(…") and "CHANGED" in shown and len(shown) <= 50


LINES = [
    "a = f(1)",
    "b = f(1)",
    "g(a)",
    "g(b)",
    "for a in x:",
    "    g(a)",
    "        b = a",
    "",
    "int a = 1;",
    "é\t[/",
]
texts = st.lists(st.sampled_from(LINES) | st.text(max_size=8), max_size=14).map("\n".join)


@given(texts, texts)
def test_every_line_is_in_one_row_in_order(before, after):
    diff = diff_texts(before, after)
    assert [row.old for row in diff.rows if row.old is not None] == list(range(len(diff.old_lines)))
    assert [row.new for row in diff.rows if row.new is not None] == list(range(len(diff.new_lines)))
    signs = [line[:1] for line in unified_text(diff).split("\n")]
    assert count_changes(before, after) == (diff.added, diff.removed) == (signs.count("+"), signs.count("-"))


def test_hunks_apply(tmp_path):
    before = "".join(f"f({n})\n" for n in range(40))
    after = "g()\n" + before.replace("f(9)\n", "").replace("f(30)", "f(30, 1)\nh()")
    (tmp_path / "ir").write_text(before)
    patch = f"--- a/ir\n+++ b/ir\n{unified_text(diff_texts(before, after))}"
    subprocess.run([needs.tool("git"), "apply"], input=patch, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "ir").read_text() == after


def test_two_variables_that_change_places_are_not_renamed():
    before = "total = T.Buffer((1,))\ntile = T.Buffer((8,))\nT.attr({total: 0, tile: 1})"
    after = "tile = T.Buffer((64,))\ntotal = T.Buffer((2,))\nT.attr({tile: 0, total: 1})"
    found = diff_texts(before, after)
    assert (found.renames, found.added, found.removed) == ({}, 3, 3)
