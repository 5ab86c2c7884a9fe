"""The directives that describe the target and the kernels: descriptors, metadata and symbol types."""

import re
from collections.abc import Iterator
from contextlib import suppress

from ktui.vendors.amd.assembly.source.expressions import ExpressionError
from ktui.vendors.amd.assembly.source.lines import take_block
from ktui.vendors.amd.assembly.source.macros import unquoted
from ktui.vendors.amd.assembly.source.records import Line, Source
from ktui.vendors.amd.assembly.source.symbols import SymbolTable

DATA_FORMATS = {".byte": 1, ".short": 2, ".long": 4, ".int": 4, ".inst": 4, ".quad": 8}
"""The bytes in each value."""

_DESCRIPTOR_BYTES = 64
_HEXADECIMAL = re.compile(r" ?0x[0-9a-fA-F]{1,16}")
_TARGET = re.compile(r"gfx\d[\w-]*", re.ASCII)
_ISA_VERSION = re.compile(r"(\d+)\W+(\d)\W+(\d\d?)", re.ASCII)
_SKIPPED_BLOCKS = (".amd_amdgpu_hsa_metadata", ".amdgpu_pal_metadata", ".amdgpu_code_object_metadata")
_OF_NO_INTEREST = re.compile(
    r"\.(?:(?:amd|hsa|end_|cfi_|cv_|lto_|addrsig|macros_o)[\w.]*|(?:p2|b)?align(?:[wl]|32)?|d(?:cb?|s)(?:\.\w)?"
    r"|globa?l|local|weak(?:ref)?|hidden|protected|internal|extern|type|size|symver|l?comm|common|reloc"
    r"|file|loc(?:_label)?|line|ident|version|stabs|cg_profile|pseudoprobe|warning|org|nops|incbin"
    r"|(?:push|pop|sub)section|previous|tbss|tdata|zero|fill|space|skip|asci[iz]|string|[us]leb128"
    r"|byte|short|long|int|inst|quad|octa|h?word|value|[248]byte|float|single|double)"
)


class Declarations:
    def __init__(self, source: Source, symbols: SymbolTable, chosen_target: str | None) -> None:
        self.last_label = ""
        self._source = source
        self._symbols = symbols
        self._chosen_target = chosen_target
        self._kernel = ""
        self._settings: list[tuple[str, str, str]] = []
        """The kernel, name and expression of each descriptor setting. They may name later symbols."""

    @property
    def in_descriptor(self) -> bool:
        return self.last_label.endswith(".kd")

    def take(self, word: str, arguments: str, rest: Iterator[Line]) -> None:
        """Any directive that the reader does not obey itself. A block takes its lines from `rest`."""
        source = self._source
        if self.in_descriptor and word in (*DATA_FORMATS, ".zero", ".fill"):
            source.data.setdefault(self.last_label, bytearray()).extend(
                self._descriptor_bytes(word, arguments)
            )
        elif word == ".amdgcn_target" and (target := _TARGET.search(arguments)):
            self._set_target(target[0])
        elif word == ".hsa_code_object_isa" and (version := _ISA_VERSION.match(arguments)):
            self._set_target(f"gfx{version[1]}{version[2]}{int(version[3]):x}")
        elif (word == ".type" and "function" in arguments) or word == ".amdgpu_hsa_kernel":
            source.functions.add(unquoted(arguments.partition(",")[0].strip()))
        elif word == ".amdhsa_kernel":
            self._kernel = unquoted(arguments)
            source.descriptors[self._kernel] = {}
        elif word.startswith(".amdhsa_") and self._kernel:
            value = self._symbols.try_evaluate(arguments)
            self._settings.append((self._kernel, word[8:], arguments if value is None else str(value)))
        elif word == ".amd_kernel_code_t":
            source.descriptors[self.last_label] = {}
            for setting in take_block(rest, (), (".end_amd_kernel_code_t",)):
                name, _, expression = setting.text.partition("=")
                self._settings.append((self.last_label, name.strip(), expression))
        elif word == ".amdgpu_metadata":
            self._set_metadata(take_block(rest, (), (".end_amdgpu_metadata",)))
        elif word in _SKIPPED_BLOCKS:
            take_block(rest, (), (f".end_{word[1:]}",))
        elif not _OF_NO_INTEREST.fullmatch(word):
            # Many name their macros with a dot, and one that is missing leaves a hole in the code.
            raise ExpressionError("this is not a directive or a macro")

    def finish(self) -> None:
        for kernel, name, expression in self._settings:
            with suppress(ExpressionError):
                self._source.descriptors[kernel][name] = self._symbols.evaluate(expression)

    def bytes_of(self, word: str, arguments: str) -> bytes:
        """Raises `ExpressionError` if a value is not known yet."""
        if word not in DATA_FORMATS:
            return bytes(max(0, min(_DESCRIPTOR_BYTES, self._symbols.evaluate(arguments.partition(",")[0]))))
        size = DATA_FORMATS[word]
        values = (
            int(item, 16) if _HEXADECIMAL.fullmatch(item) else self._symbols.evaluate(item)
            for item in arguments.split(",")
        )
        return b"".join((value % 256**size).to_bytes(size, "little") for value in values)

    def _descriptor_bytes(self, word: str, arguments: str) -> bytes:
        """The distance to the code is the linker's to fill in."""
        if word in DATA_FORMATS:
            arguments = ",".join(str(self._symbols.try_evaluate(item) or 0) for item in arguments.split(","))
        return self.bytes_of(word, arguments)

    def _set_target(self, name: str) -> None:
        self._source.target = name
        self._symbols.define_target(self._chosen_target or name)

    def _set_metadata(self, body: list[Line]) -> None:
        """YAML needs its indentation back."""
        if body:
            written = self._source.texts[body[0].file].split("\n")
            own = (line for line in body if line.file == body[0].file)
            self._source.metadata = "\n".join(_indent(written[line.number - 1]) + line.text for line in own)


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
