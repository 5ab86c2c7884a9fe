"""Reads MessagePack. Slower than msgspec, but it keeps offsets, and what came before a fault."""

from dataclasses import dataclass
from typing import Any

import msgspec

DEPTH_LIMIT = 32
VALUE_LIMIT = 4_000_000

_SCALAR_SIZES = {0xCA: 4, 0xCB: 8, 0xCC: 1, 0xCD: 2, 0xCE: 4, 0xCF: 8, 0xD0: 1, 0xD1: 2, 0xD2: 4, 0xD3: 8}
_LENGTH_SIZES = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4, 0xDC: 2, 0xDD: 4, 0xDE: 2, 0xDF: 4}


class MalformedError(Exception):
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


class Reader:
    def __init__(self, data: bytes, base: int) -> None:
        self._data = data
        self._base = base
        self._position = 0
        self._promised = 0
        self.fault: MalformedError | None = None

    def node(self, depth: int = 0) -> Node:
        start, value = self._position, None
        try:
            kind, count = self._header(depth)
            if kind == "scalar":
                self._take(count)
                value = self._scalar(start)
            else:
                value = {} if kind == "map" else []
                self._promised += count * (2 if kind == "map" else 1)
                if self._promised > VALUE_LIMIT:
                    raise MalformedError(
                        self._base + start, f"has more values than the limit of {VALUE_LIMIT:,}"
                    )
                while count and not self.fault:
                    count -= 1
                    self._add(value, depth + 1)
        except MalformedError as error:
            self.fault = self.fault or error
        return Node(value, self._base + start, self._base + self._position)

    def _add(self, container: dict[str | int, Node] | list[Node], depth: int) -> None:
        first = self.node(depth)
        if isinstance(container, list):
            container.append(first)
        elif not self.fault:
            if not isinstance(first.value, str | int):
                raise MalformedError(first.start, "has a key that is neither text nor an integer")
            value = self.node(depth)
            container[first.value] = Node(value.value, first.start, value.end)

    def _header(self, depth: int) -> tuple[str, int]:
        if depth > DEPTH_LIMIT:
            raise MalformedError(self._base + self._position, f"nests past the limit of {DEPTH_LIMIT} levels")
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
            raise MalformedError(self._base + start, "is not valid MessagePack") from error

    def _take(self, size: int) -> bytes:
        if self._position + size > len(self._data):
            raise MalformedError(self._base + len(self._data), "ends inside a value")
        self._position += size
        return self._data[self._position - size : self._position]


def items_in(data: bytes | memoryview) -> int:
    """Of the list or the map that the data starts with. A scalar has none."""
    tag = data[0] if data else 0
    if 0x80 <= tag <= 0x9F:
        return tag & 15
    return int.from_bytes(data[1 : 1 + _LENGTH_SIZES[tag]], "big") if 0xDC <= tag <= 0xDF else 0
