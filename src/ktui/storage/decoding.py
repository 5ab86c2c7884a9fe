"""Text as people save it."""

# Among all that it knows, the library takes a few Western or Chinese letters for some rare code page.
_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "gb18030",
)


def encoding_of(data: bytes) -> str:
    """ASCII counts as UTF-8, and so do bytes that are not text."""
    if data.isascii() and b"\0" not in data:
        # There is nothing to tell apart, and the library takes 0.1 s and 37 MB to load its models.
        return "utf-8"
    import chardet

    found = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=_ENCODINGS,
        no_match_encoding="utf-8",
        compat_names=False,
    )["encoding"]
    return found if found and found != "ascii" else "utf-8"


def decode_text(data: bytes) -> str:
    """Returns the text with no byte order mark, and with `\\n` at the end of each line."""
    return data.decode(encoding_of(data), errors="replace").replace("\r\n", "\n").replace("\r", "\n")
