import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from rich.color import ColorSystem

from ktui.model.errors import InputError
from ktui.model.text import one_line, printable
from ktui.storage.decoding import decode_text
from ktui.storage.folders import config_folder
from ktui.ui.dialogs.picker import Choice, rank
from ktui.ui.shell.themes import Palette, theme_files
from ktui.ui.widgets import highlight
from ktui.ui.widgets.lines import fit, mark, span_width
from ktui.ui.widgets.wrapping import hang, wrap
from ktui.workbench.kernel.assignments import parse_setting, parse_value


@given(st.text(), st.sampled_from([highlight.python, highlight.c_like, highlight.assembly]))
def test_highlighting_keeps_the_text(line, highlighter):
    assert "".join(text for text, _ in highlighter(line)) == line


@given(st.lists(st.tuples(st.text(alphabet="ab 核\x1b\t"), st.just("good"))), st.integers(0, 30))
def test_fit_gives_exactly_the_width(spans, width):
    assert span_width(fit(spans, width)) == width


def test_marks_cross_spans():
    assert mark([("abc", "x"), ("def", "y")], [(2, 4)], "m") == [
        ("ab", "x"),
        ("c", "x m"),
        ("d", "y m"),
        ("ef", "y"),
    ]


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_no_control_character_reaches_the_terminal(text):
    assert not any(ord(char) < 32 or 127 <= ord(char) < 160 for char in one_line(text))
    assert len(printable(text)) == len(text)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk"]
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_text_reads_as_it_was_saved(encoding, ending):
    text = "import tilelang\nsize = 1024  # 核心\n"
    assert decode_text(text.replace("\n", ending).encode(encoding)) == text


@pytest.mark.parametrize("text", ["Größe", "Name;Größe\nk;3\n", "Duration (µs);Name\n", "; café\ns_nop 0\n"])
def test_western_text_is_not_taken_for_chinese(text):
    assert decode_text(text.encode("cp1252")) == text


@pytest.mark.parametrize(
    ("text", "value"),
    [("n=64", 64), ("n = 1e-3", 0.001), ("n=true", True), ("n=float16", "float16"), ("n='8'", "8")],
)
def test_settings_keep_their_types(text, value):
    assert parse_setting(text) == ("n", value) and type(parse_setting(text)[1]) is type(value)


@given(st.text())
def test_any_value_parses(text):
    assert isinstance(parse_value(text), int | float | str | tuple | list | None)


def test_fuzzy_ranking_prefers_whole_and_tight_matches():
    labels = ["docs/generated/more.md", "kernels/gemm_relu.py", "gemm.py", "other.co"]
    assert [choice.label for choice in rank([Choice(label, 0) for label in labels], "gemm")] == labels[2::-1]


@pytest.mark.parametrize("name", ["dark", "light", "colourblind"])
def test_a_themes_colours_stay_apart_in_256_colours(name):
    palette = Palette(name)
    roles = [
        line.split(" = ")[0]
        for line in theme_files()["dark"].read_text().partition("[styles]")[2].splitlines()
    ]
    styles = [palette.style(role) for role in roles if role and not role.startswith("#")]
    colours = {colour.name: colour for style in styles for colour in (style.color, style.bgcolor)}
    assert len({colour.downgrade(ColorSystem.EIGHT_BIT).number for colour in colours.values()}) == len(
        colours
    )


def test_a_users_theme_need_only_hold_its_changes():
    folder = config_folder() / "themes"
    folder.mkdir(parents=True)
    (folder / "mine.toml").write_text('[styles]\nkeyword = "#ff0000"\n')
    (folder / "broken.toml").write_text('[styles]\nkeyword = "reddish"\n')
    assert Palette("mine").style("keyword").color.name == "#ff0000"
    assert Palette("mine").style("added") == Palette("dark").style("added")
    with pytest.raises(InputError, match=r"broken\.toml.*reddish"):
        Palette("broken")


@given(
    st.lists(st.tuples(st.text("ab 漢\t", max_size=60), st.sampled_from(["", "key"]))), st.integers(24, 60)
)
def test_wrapping_keeps_every_letter_with_its_role_and_fits(spans, width):
    def letters(parts):
        return [(letter, role) for text, role in parts for letter in text if not letter.isspace()]

    rows = wrap(spans, width, lead=[("    ", "")])
    assert letters(span for row in rows for span in row) == letters(spans)
    assert max(map(span_width, rows)) <= width


def test_the_last_span_hangs_under_its_own_start():
    rows = hang([("key  ", "key"), ("one two three four five six seven", "")], 26)
    assert ["".join(text for text, _ in row) for row in rows] == [
        "key  one two three four",
        "     five six seven",
    ]


@pytest.mark.parametrize("name", ["primary", "foreground"])
def test_a_theme_with_a_colour_that_is_none_names_its_file(name):
    (config_folder() / "themes").mkdir(parents=True)
    (config_folder() / "themes" / "mine.toml").write_text(f'[palette]\n{name} = "blurple"')
    with pytest.raises(InputError, match=r"mine\.toml.*blurple"):
        Palette("mine")


@given(
    st.text(st.characters(min_codepoint=0x80, codec="utf-8"), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@example("ł", "utf-8")
def test_unicode_is_never_taken_for_a_code_page(name, encoding):
    text = f'.include "{name}ukasz/defs.inc"\n'
    assert decode_text(text.encode(encoding)) == text
