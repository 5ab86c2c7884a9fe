"""What a `.ktui` file holds, in words and as JSON."""

from typing import Any

from ktui.model.share import Share
from ktui.model.text import format_bytes, one_line
from ktui.workbench.share.archive import VERSION
from ktui.workbench.share.parts import record_title

PRIVACY = "Source text, file paths, and host and device names go in as they are."


def origin(share: Share) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in share.versions.items())
    return f"saved {share.saved_at.partition('T')[0]} with {versions}"


def share_lines(share: Share) -> list[str]:
    lines = [
        f"{number} {part.kind:<8} {record_title(part)}, {format_bytes(part.size)}: {part.description}"
        for number, part in enumerate(share.parts, 1)
    ]
    lines.append("  versions " + ", ".join(f"{name} {version}" for name, version in share.versions.items()))
    return [one_line(line) for line in (*lines, *(f"  left out {reason}" for reason in share.left_out))]


def share_record(share: Share) -> dict[str, Any]:
    return {
        "version": VERSION,
        "saved_at": share.saved_at,
        "versions": dict(share.versions),
        "parts": [
            {
                "kind": part.kind,
                "name": record_title(part),
                "bytes": part.size,
                "description": part.description,
            }
            for part in share.parts
        ],
    }
