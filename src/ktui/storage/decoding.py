"""Text as people save it."""

# Among all that it knows, the library takes a few Western or Chinese letters for some rare code page.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "gb2312"]


def encoding_of(data: bytes) -> str:
    """Bytes that are sound in no encoding, such as the head of a file, count as damaged UTF-8."""
    import charset_normalizer  # Late, to keep it off the path to the first frame.

    best = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    return best.encoding if best else "utf_8"


def decode_text(data: bytes) -> str:
    """Returns the text with no byte order mark, and with `\\n` at the end of each line."""
    text = data.decode(encoding_of(data), errors="replace").removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")
