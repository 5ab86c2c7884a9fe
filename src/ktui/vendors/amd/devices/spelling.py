"""What AMD's device tools have in common."""

import json
import re

from ktui.vendors.features.devices import unreadable


def load_json(tool: str, text: str) -> object:
    """The document in a tool's output, which may have warnings before and after it."""
    start = re.search(r"(?m)^[ \t]*(\{|\[\s{0,80}[{\]])", text)
    try:
        return json.JSONDecoder().raw_decode(text, start.start(1) if start else 0)[0]
    except (ValueError, RecursionError) as error:
        raise unreadable(tool, text) from error


def known(value: object) -> str | None:
    """A name, unless it is a placeholder or a bare PCI id."""
    text = value.strip() if isinstance(value, str) else ""
    return text if text and not re.match(r"N/A|0x[\da-fA-F]+$|(?i:unknown)", text) else None


def gfx_name(value: object) -> str | None:
    """Some releases print the stepping as two decimal digits: gfx11001 is gfx1101, and gfx9010 gfx90a."""
    text = str(value).strip()
    if padded := re.fullmatch(r"gfx(9|1\d)(\d)(0\d|1[0-5])", text):
        return f"gfx{padded[1]}{padded[2]}{int(padded[3]):x}"
    return text if re.fullmatch(r"gfx[\da-f]{3,4}", text) else None


def unique_id(value: object) -> str | None:
    """As rocminfo spells it. Cards that have none print zeros."""
    match = re.fullmatch(r"(?:0x|GPU-)?([\da-fA-F]{1,16})", str(value).strip())
    return f"GPU-{int(match[1], 16):016x}" if match and int(match[1], 16) else None
