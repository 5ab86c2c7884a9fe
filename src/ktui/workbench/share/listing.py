"""What a `.ktui` file holds, in words and as JSON."""

from typing import Any

from ktui.model.share import Share
from ktui.model.text import format_bytes, one_line
from ktui.workbench.share.archive import VERSION
from ktui.workbench.share.parts import record_title

LABEL_WIDTH = 12
PRIVACY = "Source text, file paths, script arguments, and host and device names go in as they are."


def saving_date(share: Share) -> str:
    return share.saved_at.partition("T")[0]


def version_list(share: Share) -> str:
    return ", ".join(f"{name} {version}" for name, version in share.versions.items())


def share_lines(share: Share) -> list[str]:
    """Each has a label of `LABEL_WIDTH`, then its text."""
    rows = [
        (f"{number} {part.kind}", f"{record_title(part)}, {format_bytes(part.size)}: {part.description}")
        for number, part in enumerate(share.parts, 1)
    ]
    rows += [("  versions", version_list(share)), *(("  left out", reason) for reason in share.left_out)]
    return [one_line(f"{label:<{LABEL_WIDTH}}{text}") for label, text in rows]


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
