import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.analysis.debug.values import across_lanes, changed_entries, format_bits, parse_value
from ktui.hosts.gdb import parse_line
from ktui.model.debug import FORMATS, Reading, Value, Watch, WatchResult
from ktui.model.errors import InputError
from ktui.ui.panes.debug.watch_lines import WatchLines
from ktui.workbench.debug import store


@pytest.mark.parametrize(
    ("shown_as", "text"),
    [
        ("hex", "bf803c00"),
        ("uint32", "3212852224"),
        ("int32", "-1082115072"),
        ("fp32", "-1.001831"),
        ("bf16", "0.007812,-1"),
        ("fp16", "1,-1.875"),
    ],
)
def test_formats(shown_as, text):
    assert format_bits(0xBF803C00, 4, shown_as) == text


@pytest.mark.parametrize(
    ("text", "type_name", "size", "bits", "natural"),
    [
        ("{0x30 <repeats 63 times>, -1}", "int32_t [64]", 256, (0x30,) * 63 + (2**32 - 1,), "int32"),
        ("2", "@register float", 4, (0x40000000,), "fp32"),
        ("{-inf, -nan(0x400000)}", "float [2]", 8, (0xFF800000, 0xFFC00000), "fp32"),
        ("44 ','", "char", 1, (44,), "int32"),
        ("(float *) 0x10 <halves>", "float *", 8, (16,), "hex"),
        ("{__x = 15360}", "struct __half {", 2, (0x3C00,), "fp16"),
        ("1.5", "__bf16", 2, (0x3FC0,), "bf16"),
        ("true", "bool", 1, (1,), "int32"),
    ],
)
def test_reads_what_gdb_prints(text, type_name, size, bits, natural):
    value = parse_value(text, type_name, size)
    assert (value.bits, value.natural) == (bits, natural)


@pytest.mark.parametrize(
    "text",
    ["<optimized out>", "{x = 1, y = 2}", "{0, 1...}", "{0 <repeats 99999 times>}", "\uff11\uff12", ""],
)
def test_what_is_not_numbers_stays_text(text):
    assert parse_value(text) == Value(text=text)
    lines = WatchLines([Watch("x")], {"x": WatchResult((Reading("x", Value(text=text)),))}, None, [])
    lines.resize(80)
    assert lines.text(0).strip() == f"x = {text}".strip()


def test_a_float_of_no_known_size_stays_text():
    assert parse_value("16320", "__nv_bfloat16", 1) == Value(text="16320")


@given(st.integers(0, 2**32 - 1))
def test_fp32_text_gives_its_bits_back(bits):
    text = format_bits(bits, 4, "fp32")
    assert text == "nan" or struct.pack("<f", float(text)) == struct.pack("<I", bits)


PIECES = [
    "{",
    "}",
    ", ",
    "0x1f",
    "-3",
    "1e99",
    "nan",
    "007",
    " <repeats 3 times>",
    "x = ",
    '"',
    "^done,",
    "[",
    "\\",
]


@given(
    st.lists(st.sampled_from(PIECES)).map("".join),
    st.sampled_from(["", "float", "__bf16"]),
    st.integers(0, 16),
)
def test_any_answer_is_read_and_shown(text, type_name, size):
    assert parse_line(text)["type"]
    value = parse_value(text, type_name, size)
    assert value.bits or value.text == text
    assert all(format_bits(bits, value.size, shown_as) for bits in value.bits for shown_as in FORMATS)


@pytest.mark.parametrize("line", ["=a,b", "^done,x=[", '*stopped,frame={args=[{name="a"', "=====, done"])
def test_a_line_that_stops_short_is_plain_output(line):
    assert parse_line(line) == {"type": "output", "payload": line}


def test_an_unread_lane_is_not_zero():
    merged = across_lanes([Value((5,)), None])
    assert [format_bits(bits, 4, "int32") for bits in merged.bits] == ["5", "?"]


def test_changes_when_lanes_stop_agreeing():
    assert changed_entries(Value((5,)), Value((5, 6, 5))) == {1}
    assert changed_entries(Value((5, 6)), Value((5,))) == {0}
    assert changed_entries(Value(text="<optimized out>"), Value((5, 6))) == {0, 1}


def test_version_1_of_the_store_opens():
    record = {"version": 1, "watches": [{"expression": "v0", "format": "bf16"}], "program": "./app"}
    store.store_path().write_text(json.dumps(record), "utf-16")
    assert store.store_watch(None, Watch("s0")) == (Watch("v0", "bf16"), Watch("s0"))
    assert store.store_watch("v0", Watch("v1")) == (Watch("v1"), Watch("s0"))
    assert store.store_watch("v1", None) == store.recall().watches == (Watch("s0"),)
    assert store.recall().program == "./app"


def test_a_later_or_damaged_store_is_never_overwritten():
    path = store.store_path()
    path.write_text('{"version": 2, "watches": {}}')
    with pytest.raises(InputError, match="later ktui"):
        store.store_watch(None, Watch("s0"))
    assert path.read_text() == '{"version": 2, "watches": {}}'
    path.write_text('{"watches": [')
    with pytest.raises(InputError, match="damaged"):
        store.recall()
    assert [file.read_text() for file in path.parent.glob("*.damaged")] == ['{"watches": [']
