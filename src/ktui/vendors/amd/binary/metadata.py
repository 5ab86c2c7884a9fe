"""The MessagePack note that describes an object's kernels, and its YAML form."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from ktui.analysis.elf import Elf, Note
from ktui.model.binary import Metadata, Row, Table, TextLine
from ktui.model.text import format_bytes

NOTE_LIMIT = 64 * 2**20
DEPTH_LIMIT = 32
NOTE_OWNER, NOTE_TYPE = "AMDGPU", 32

_KERNELS = "amdhsa.kernels"
_PLAIN = re.compile(r"[A-Za-z_.][\w.-]*(?: \w+)*", re.ASCII)
# LLVM gives these a type even in quotes, unless they are tagged.
_TYPED = re.compile(r"y|n|yes|no|true|false|on|off|null|~|[-+]?(?:\.?\d.*|\.?inf\w*|\.?nan)|", re.IGNORECASE)
_SCALAR_SIZES = {0xCA: 4, 0xCB: 8, 0xCC: 1, 0xCD: 2, 0xCE: 4, 0xCF: 8, 0xD0: 1, 0xD1: 2, 0xD2: 4, 0xD3: 8}
_LENGTH_SIZES = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4, 0xDC: 2, 0xDD: 4, 0xDE: 2, 0xDF: 4}


class _MalformedError(Exception):
    def __init__(self, offset: int, reason: str) -> None:
        super().__init__(reason)
        self.offset = offset


@dataclass(frozen=True)
class Node:
    """A value with its bytes: a scalar, a list of nodes, or a map of them."""

    value: Any
    start: int
    end: int

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value


class _Reader:
    """Slower than msgspec, but it keeps offsets, and what came before a fault."""

    def __init__(self, data: bytes, base: int) -> None:
        self._data = data
        self._base = base
        self._position = 0
        self.fault: _MalformedError | None = None

    def node(self, depth: int = 0) -> Node:
        start, value = self._position, None
        try:
            kind, count = self._header(depth)
            if kind == "scalar":
                self._take(count)
                value = self._scalar(start)
            else:
                value = {} if kind == "map" else []
                while count and not self.fault:
                    count -= 1
                    self._add(value, depth + 1)
        except _MalformedError as error:
            self.fault = self.fault or error
        return Node(value, self._base + start, self._base + self._position)

    def _add(self, container: dict[str, Node] | list[Node], depth: int) -> None:
        first = self.node(depth)
        if isinstance(container, list):
            container.append(first)
        elif not self.fault:
            if not isinstance(first.value, str):
                raise _MalformedError(first.start, "has a key that is no text")
            value = self.node(depth)
            container[first.value] = Node(value.value, first.start, value.end)

    def _header(self, depth: int) -> tuple[str, int]:
        if depth > DEPTH_LIMIT:
            raise _MalformedError(
                self._base + self._position, f"nests past the limit of {DEPTH_LIMIT} levels"
            )
        (tag,) = self._take(1)
        if 0x80 <= tag <= 0x9F:
            return "map" if tag < 0x90 else "list", tag & 15
        if tag in _LENGTH_SIZES:
            count = int.from_bytes(self._take(_LENGTH_SIZES[tag]), "big")
            return "map" if tag >= 0xDE else "list" if tag >= 0xDC else "scalar", count
        return "scalar", tag & 31 if 0xA0 <= tag <= 0xBF else _SCALAR_SIZES.get(tag, 0)

    def _scalar(self, start: int) -> Any:
        try:
            return msgspec.msgpack.decode(self._data[start : self._position])
        except (msgspec.DecodeError, ValueError) as error:
            raise _MalformedError(self._base + start, "is not valid MessagePack") from error

    def _take(self, size: int) -> bytes:
        if self._position + size > len(self._data):
            raise _MalformedError(self._base + len(self._data), "ends inside a value")
        self._position += size
        return self._data[self._position - size : self._position]


@dataclass(frozen=True)
class KernelEntry:
    values: Mapping[str, Any]
    offset: int
    size: int

    def number(self, key: str) -> int | None:
        value = self.values.get(key)
        return value if type(value) is int and 0 <= value < 2**32 else None

    @property
    def name(self) -> str:
        return str(self.values.get(".symbol") or self.values.get(".name", "")).removesuffix(".kd")


class MetadataNote:
    def __init__(self, elf: Elf, note: Note) -> None:
        self._elf = elf
        self.offset = note.offset
        self.data = elf.blob.read(note.offset, note.size) if note.size <= NOTE_LIMIT else b""
        self.kernels: list[KernelEntry] = []
        self._others: dict[str, Node] = {}
        if note.size > NOTE_LIMIT:
            elf.report(note.offset, f"the metadata is larger than the limit of {format_bytes(NOTE_LIMIT)}")
            return
        try:
            self._read_quickly()
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError):
            self._read_what_is_there()

    def tree(self) -> Node:
        return self._walk(self.offset, len(self.data))

    def view(self, kernel: KernelEntry) -> Metadata:
        """The note without its other kernels."""
        node = self._walk(kernel.offset, kernel.size)
        others = len(self.kernels) - 1
        lines = [TextLine(f"{_KERNELS}:", self.offset, len(self.data)), *yaml_lines(Node([node], 0, 0), "  ")]
        lines += [TextLine(f"  # and {others:,} more: choose a kernel to see its part")] * bool(others)
        lines += yaml_lines(Node(self._others, 0, 0)) if self._others else ()
        return Metadata(_arguments(node), lines)

    def _read_quickly(self) -> None:
        kernels = []
        for key, raw in msgspec.msgpack.decode(self.data, type=dict[str, msgspec.Raw]).items():
            start = self.data.find(bytes(raw), max(0, self.data.find(key.encode())))
            if key != _KERNELS:
                self._others[key] = self._walk(self.offset + start, len(raw))
                continue
            entries = msgspec.msgpack.decode(raw, type=list[msgspec.Raw])
            position = self.offset + start + len(raw) - sum(map(len, entries))
            for entry in entries:
                kernels.append(
                    KernelEntry(msgspec.msgpack.decode(entry, type=dict[str, Any]), position, len(entry))
                )
                position += len(entry)
        self.kernels = kernels

    def _read_what_is_there(self) -> None:
        top = self.tree().value
        self._others = dict(top) if isinstance(top, dict) else {}
        entries = self._others.pop(_KERNELS, Node([], 0, 0)).value
        self.kernels = [
            KernelEntry(node.plain(), node.start, node.end - node.start)
            for node in (entries if isinstance(entries, list) else ())
            if isinstance(node.value, dict)
        ]
        if not any(self.offset <= found.offset <= self.offset + len(self.data) for found in self._elf.damage):
            self._elf.report(self.offset, "the metadata is not one map with a list of kernels")

    def _walk(self, offset: int, size: int) -> Node:
        reader = _Reader(self._elf.blob.read(offset, size), offset)
        node = reader.node()
        if reader.fault:
            self._elf.report(reader.fault.offset, f"the metadata {reader.fault}")
        return node


def read_metadata(elf: Elf) -> list[MetadataNote]:
    """Objects that were linked from several parts have a note for each."""
    return [
        MetadataNote(elf, note) for note in elf.notes if (note.owner, note.type) == (NOTE_OWNER, NOTE_TYPE)
    ]


def yaml_lines(node: Node, indent: str = "") -> Iterator[TextLine]:
    """Of a list or a map, in the dialect that LLVM's assembler reads."""
    is_map = isinstance(node.value, dict)
    for key, child in node.value.items() if is_map else enumerate(node.value):
        lead, place = (
            f"{indent}{_scalar(key)}:" if is_map else f"{indent}-",
            (child.start, child.end - child.start),
        )
        if not (child.value and isinstance(child.value, dict | list)):
            yield TextLine(f"{lead} {_scalar(child.value)}", *place)
            continue
        inner = yaml_lines(child, indent + "  ")
        if is_map:
            yield TextLine(lead, *place)
        else:
            first = next(inner)
            yield first._replace(text=lead + first.text[len(lead) :])
        yield from inner


def _scalar(value: object) -> str:
    if not isinstance(value, str):
        return json.dumps(value, default=repr)
    text = value if _PLAIN.fullmatch(value) else json.dumps(value, ensure_ascii=False)
    return f"!str {text}" if _TYPED.fullmatch(value) else text


def _arguments(kernel: Node) -> Table:
    listed = kernel.value.get(".args") if isinstance(kernel.value, dict) else None
    rows = []
    for number, node in enumerate(listed.value if listed and isinstance(listed.value, list) else ()):
        if isinstance(values := node.plain(), dict):
            cells = (
                values.get(".name"),
                values.get(".offset"),
                values.get(".size"),
                values.get(".value_kind"),
                values.get(".type_name") or values.get(".value_type"),
                values.get(".address_space"),
                values.get(".actual_access") or values.get(".access"),
            )
            shown = ("" if cell is None else cell if isinstance(cell, int) else str(cell) for cell in cells)
            rows.append(Row((number, *shown), node.start, node.end - node.start))
    return Table(("#", "Name", "Offset", "Size", "Kind", "Type", "Space", "Access"), rows)
