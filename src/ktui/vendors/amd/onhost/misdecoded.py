"""gfx1250 instructions that LLVM misdecodes.

Other assemblers fill their unused fields differently. LLVM then rejects the first word, and reads the rest
as believable instructions. So they are decoded from a copy with those fields as this LLVM wants them.
"""

import re
import struct
from collections.abc import Callable
from itertools import accumulate

Decoded = tuple[list[int], list[str]]
"""The size and the text of each instruction. What does not decode has no text."""

_TENSOR = re.compile(rb"(?=([\x00-\x07][\x00\x40][\x31\x71]\xd0.{8}))", re.DOTALL)
_SCALED_WMMA = re.compile(rb"(?=(..[\x35\x3a]\xcc.{7}\xcc.{4}))", re.DOTALL)
_FP4_WMMA = re.compile(rb"(?=(..\x88\xcc.{4}))", re.DOTALL)
_THIRD_SELECTOR = 1 << 14
_NOP = struct.pack("<I", 0xBF800000)
_ROUNDS = 16


def _tensor_forms(raw: bytes) -> list[bytes]:
    """LLVM 22.1 wants `null` in the fifth address field, and LLVM 22.0 wants zero."""
    first, second, third = struct.unpack("<3I", raw)
    return [
        struct.pack("<3I", first & ~7 | 0x00400001, second & 0x00FFFFFF | unused, third)
        for unused in (0x7C000000, 0)
    ]


def _scaled_wmma_forms(raw: bytes) -> list[bytes]:
    """LLVM 22.1 wants v0 as the unused third source, and LLVM 22.0 wants zero."""
    first, second = struct.unpack_from("<2I", raw)
    scales = [struct.pack("<2I", first, second & ~(0x1FF << 18) | unused << 18) for unused in (0x100, 0)]
    return [scale + product for scale in scales for product in (raw[8:], *_wmma_forms(raw[8:]))]


def _wmma_forms(raw: bytes) -> list[bytes]:
    first, second = struct.unpack("<2I", raw)
    return [struct.pack("<2I", first | _THIRD_SELECTOR, second)]


_KINDS = ((_TENSOR, _tensor_forms), (_SCALED_WMMA, _scaled_wmma_forms), (_FP4_WMMA, _wmma_forms))


class Repairer:
    def __init__(self, decode: Callable[[bytes], Decoded]) -> None:
        self._decode = decode

    def decode(self, code: bytes) -> tuple[Decoded, list[int]]:
        """Also gives the offsets of the instructions that needed it."""
        suspects: dict[int, bytes] = {}
        forms: dict[bytes, list[bytes]] = {}
        for pattern, forms_of in _KINDS:
            for match in pattern.finditer(code):
                is_second_half = len(suspects.get(match.start() - 8, b"")) == 16
                if match.start() % 4 == 0 and not is_second_half:
                    suspects[match.start()] = match[1]
                    forms[match[1]] = [match[1], *forms_of(match[1])]
        readable = self._readable(forms) if forms else {}
        patches = {at: readable.get(raw, _NOP * (len(raw) // 4)) for at, raw in sorted(suspects.items())}
        patches = {at: patch for at, patch in patches.items() if patch != suspects[at]}
        for attempt in range(_ROUNDS + 1):
            patched = bytearray(code)
            for at, patch in patches.items():
                patched[at : at + len(patch)] = patch
            sizes, texts = self._decode(bytes(patched))
            starts = {offset: index for index, offset in enumerate(accumulate(sizes[:-1], initial=0))}
            # A suspect inside another instruction is a constant that only looks the part.
            inside = [at for at in patches if at not in starts]
            for at in inside if attempt >= _ROUNDS - 1 else inside[:1]:
                del patches[at]
            if not inside:
                break
        for at in reversed(patches):
            words, index = len(patches[at]) // 4, starts[at]
            if suspects[at] not in readable and sizes[index : index + words] == [4] * words:
                sizes[index : index + words], texts[index : index + words] = [4 * words], [""]
        return (sizes, texts), list(patches)

    def _readable(self, forms: dict[bytes, list[bytes]]) -> dict[bytes, bytes]:
        """The first form of each that decodes whole. No-ops after each keep the decoder in step."""
        tried = [(raw, form) for raw, options in forms.items() for form in options]
        sizes, texts = self._decode(b"".join(form + _NOP * (8 - len(form) // 4) for _, form in tried))
        whole = {
            at: size
            for at, size, text in zip(accumulate(sizes, initial=0), sizes, texts, strict=False)
            if text
        }
        return {
            raw: form
            for slot, (raw, form) in reversed(list(enumerate(tried)))
            if whole.get(slot * 32) == len(raw)
        }
