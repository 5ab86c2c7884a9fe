"""The directives that carry an object's source lines into its export."""

from collections.abc import Sequence

from ktui.model.binary import Listing, SourceLine

START, END = ".Lcode_start", ".Lcode_end"

# One DWARF 4 unit with a line table, a first address and a length.
_UNIT = f"""
// Tools find the lines of the .loc directives through this.
.section .debug_abbrev, "", @progbits
\t.byte 1, 0x11, 0, 0x10, 0x17, 0x11, 0x01, 0x12, 0x06, 0, 0, 0
.section .debug_info, "", @progbits
\t.long 24
\t.short 4
\t.long .debug_abbrev
\t.byte 8, 1
\t.long .debug_line
\t.quad {START}
\t.long {END}-{START}
.section .debug_line, "", @progbits"""


class SourceLines:
    def __init__(self, listings: Sequence[Listing]) -> None:
        files = dict.fromkeys(line.file for listing in listings for line in listing.lines.values())
        self._numbers = {file: number for number, file in enumerate(files, 1)}

    def __bool__(self) -> bool:
        return bool(self._numbers)

    def files(self) -> list[str]:
        return [f'.file {number} "{_escaped(file)}"' for file, number in self._numbers.items()]

    def location(self, line: SourceLine) -> str:
        return f"\t.loc {self._numbers[line.file]} {line.line}"

    def unit(self) -> list[str]:
        return _UNIT.split("\n") if self else []


def _escaped(text: str) -> str:
    plain = range(0x20, 0x7F)
    return "".join(
        chr(byte) if byte in plain and byte not in b'"\\' else f"\\{byte:03o}" for byte in text.encode()
    )
