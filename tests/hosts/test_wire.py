import contextlib
import io
import os
import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.worker.core import wire
from ktui.worker.core.output import HEAD_BYTES, TAIL_BYTES, BoundedOutput

texts = st.text(st.characters(), max_size=20)
leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts | st.binary()
values = st.recursive(
    leaves | st.just(b"long" * 500),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
messages = st.dictionaries(texts, values, max_size=3)


class Trickle:
    def __init__(self, data, step):
        self._stream, self._step = io.BytesIO(data), step

    def read(self, size):
        return self._stream.read(min(size, self._step))


def frame(text, blob=b""):
    return struct.pack("<III", len(text), len(blob), 0) + text + blob + b"\n"


@given(st.lists(messages, max_size=3), st.booleans(), st.integers(1, 50))
def test_messages_survive_any_split_of_the_stream(sent, compress, step):
    stream = Trickle(b"".join(wire.encode(message, compress) for message in sent), step)
    assert list(iter(lambda: wire.read(stream), None)) == sent


@given(messages, st.booleans(), st.integers(0))
def test_a_cut_frame_reads_as_the_end(message, compress, place):
    data = wire.encode(message, compress)
    assert wire.read(io.BytesIO(data[: place % len(data)])) is None


@given(messages, st.booleans(), st.integers(0), st.binary(min_size=1, max_size=8))
def test_damage_gives_a_message_the_end_or_a_wire_error(message, compress, place, junk):
    data = bytearray(wire.encode(message, compress))
    start = place % len(data)
    data[start : start + len(junk)] = junk
    with contextlib.suppress(wire.WireError):
        assert isinstance(wire.read(io.BytesIO(data)), dict | None)


@pytest.mark.parametrize(
    "data",
    [
        b"Last login: Thu Dec 24\n",
        frame(b"[1]"),
        frame(b'{"a":' + b"[" * 100_000),
        frame(b'{"a":{"\\u0000bytes":[0,9]}}', b"short"),
        frame(b'{"a":{"\\u0000bytes":[0,2]},"b":{"\\u0000bytes":[0,2]}}', b"ab"),
        frame(b'{"a":{"\\u0000bytes":"no"}}'),
        frame(b"{}")[:-1] + b"x",
        struct.pack("<III", 2, 0, len(bomb := zlib.compress(bytes(10**6)))) + bomb + b"\n",
    ],
    ids=["text", "list", "deep", "short", "twice", "reference", "end", "swelling"],
)
def test_invalid_frames_are_refused(data):
    with pytest.raises(wire.WireError):
        wire.read(io.BytesIO(data))


def test_only_what_shrinks_is_compressed():
    noise = os.urandom(100_000)
    assert len(wire.encode({"data": b"v_add_f32 " * 10_000}, compress=True)) < 2000
    assert noise in wire.encode({"data": noise}, compress=True)


def test_a_message_past_the_limit_is_not_sent(monkeypatch):
    monkeypatch.setattr(wire, "FRAME_LIMIT", 100)
    with pytest.raises(wire.WireError, match="limit"):
        wire.encode({"data": bytes(100)})


@given(st.text(), st.integers(1, 7))
def test_output_is_decoded_across_reads(text, step):
    parts, data = [], text.encode()
    output = BoundedOutput(parts.append)
    for start in range(0, len(data), step):
        output.feed(data[start : start + step])
    output.finish()
    assert "".join(parts) == text


def test_long_output_keeps_its_ends_and_counts_the_rest():
    parts = []
    output = BoundedOutput(parts.append)
    output.feed(b"h" * HEAD_BYTES + b"m" * 1234 + b"t" * TAIL_BYTES)
    output.finish()
    assert parts == ["h" * HEAD_BYTES, "\n… 1,234 bytes of output left out …\n", "t" * TAIL_BYTES]
