"""Tells from its bytes whether code touches LDS, so that a library need not be disassembled for that."""

import re
import struct

from ktui.vendors.amd.processors import Processor

_DS_TOP_BYTE = re.compile(rb"[\xd8-\xdb]")
_TAKES_A_SECOND_WORD = (0xF9, 0xFA, 0xFF)
"""As a first source: SDWA, DPP and a literal."""


def touches_lds(code: bytes, processor: Processor) -> bool:
    """Whether some word is a DS instruction other than a shuffle, and cannot be the end of another."""
    # ds_swizzle, ds_permute and ds_bpermute go through the LDS unit, but not through its memory.
    shift, shuffles = (17, (0x3D, 0x3E, 0x3F)) if processor.major < 10 else (18, (0x35, 0xB2, 0xB3, 0xCD))
    for match in _DS_TOP_BYTE.finditer(code[3::4]):
        start = 4 * match.start()
        before, word = struct.unpack("<II", code[max(0, start - 4) : start + 4].rjust(8, b"\0"))
        is_scalar = before >> 30 == 2
        has_literal = before & 0xFF in _TAKES_A_SECOND_WORD or (is_scalar and before >> 8 & 0xFF == 0xFF)
        if before >> 30 != 3 and not has_literal and word >> shift & 0xFF not in shuffles:
            return True
    return False
