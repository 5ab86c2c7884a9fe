"""How long each matrix instruction holds its unit. A trace of gfx9 records only the time to issue it."""

import functools
import re
from collections.abc import Sequence

from ktui.model.timeline import Site

AS_RECORDED = -1
_MFMA = re.compile(r"v_(?:mfma|smfmac)_(?:scale_)?[a-z]\d+_(32|16|4)x\d+x(\d+)(_\d+b)?(_?)(\w+)")
_CDNA4 = re.compile(
    r"v_mfma_\w+(?:32x32x16|16x16x32)_b?f16|v_mfma_\w+f8f6f4|v_permlane(?:16|32)_swap|v_bitop3"
)
_FORMAT = re.compile(r"\b(?:cbsz|blgp):[2-4]\b")
_CYCLES_BY_ROWS = {32: 32, 16: 16, 4: 4}


def matrix_cycles(sites: Sequence[Site]) -> list[int]:
    # A trace names only the major version, so CDNA 4 is known by its own instructions.
    is_cdna4 = any(_CDNA4.match(site.text) for site in sites)
    return [_cycles(site.text, is_cdna4) if site.kind == "tensor" else 0 for site in sites]


def _cycles(text: str, is_cdna4: bool) -> int:
    mnemonic = text.partition(" ")[0]
    cycles = _of_mnemonic(mnemonic, is_cdna4)
    # The scaled products run twice as fast if both operands are fp6 or fp4.
    return cycles // 2 if "f8f6f4" in mnemonic and len(_FORMAT.findall(text)) == 2 else cycles


@functools.lru_cache(maxsize=256)
def _of_mnemonic(mnemonic: str, is_cdna4: bool) -> int:
    """From the rates in AMD's manuals for CDNA 2 to 4. WMMA is recorded with its time to execute."""
    match = _MFMA.match(mnemonic)
    if match is None:
        return 0 if "ld_scale" in mnemonic else AS_RECORDED
    rows, _, blocks, underscore, source = match.groups()
    cycles = _CYCLES_BY_ROWS[int(rows)]
    if source.startswith("f64"):
        return (32 if rows == "16" else 16) * (2 if is_cdna4 else 1)
    # Before CDNA 3 no underscore comes before the type, and every type takes as long as fp32 does.
    is_slow = not underscore or blocks or source.startswith(("f32", "f8f6f4"))
    return cycles * 2 if is_slow else cycles
