"""Saving work as one `.ktui` file, which opens with no GPU and no compiler."""

from ktui.workbench.share.archive import save_share
from ktui.workbench.share.gathering import gather, gather_paths
from ktui.workbench.share.listing import share_lines, share_record
from ktui.workbench.share.opening import extract_share, open_share

__all__ = [
    "extract_share",
    "gather",
    "gather_paths",
    "open_share",
    "save_share",
    "share_lines",
    "share_record",
]
