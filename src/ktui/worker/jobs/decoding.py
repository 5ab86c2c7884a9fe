"""Text as people save it."""

import codecs

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def detect_encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:256]
    if head[1::2].count(0) > len(head) // 4 and 0 not in head[0::2]:
        return "utf-16-le"
    if head[0::2].count(0) > len(head) // 4 and 0 not in head[1::2]:
        return "utf-16-be"
    for encoding in ("utf-8", "gb2312", "cp1252"):
        try:
            # Incremental, so that the head of a file may end inside a character.
            codecs.getincrementaldecoder(encoding)().decode(data)
        except UnicodeDecodeError:
            continue
        return encoding
    return "latin-1"


def decode_text(data: bytes) -> str:
    """Text with `\\n` line ends, whatever its encoding, byte order mark and line ends were."""
    return data.decode(detect_encoding(data), errors="replace").replace("\r\n", "\n").replace("\r", "\n")
