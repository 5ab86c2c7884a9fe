"""Reads the fields of GDB/MI's records. Each vendor's GDB differs, so any may be missing or oddly shaped."""

import re

from ktui.hosts.gdb import Record

_NUMBER = re.compile(r"0x[0-9a-fA-F]{1,16}|[0-9]{1,20}")


def text_in(record: Record, key: str, default: str = "") -> str:
    value = record.get(key)
    return value if isinstance(value, str) else default


def number_in(record: Record, key: str) -> int | None:
    text = text_in(record, key).strip()
    return int(text, 16 if "x" in text else 10) if _NUMBER.fullmatch(text) else None


def record_in(record: Record, key: str) -> Record:
    value = record.get(key)
    return value if isinstance(value, dict) else {}


def rows_in(record: Record, key: str) -> list[Record]:
    value = record.get(key)
    return [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []
