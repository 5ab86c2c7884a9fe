"""A text file on any host, read so that it can be saved as it was."""

import codecs
from dataclasses import dataclass

from ktui.model.errors import InputError
from ktui.model.location import LOCAL, Location
from ktui.storage.files import read_bytes
from ktui.workbench.bench import Bench
from ktui.worker.decoding import decode_text, detect_encoding
from ktui.worker.files import stamp


@dataclass(frozen=True)
class Document:
    location: Location
    data: bytes
    stamp: str | None

    @property
    def text(self) -> str:
        return decode_text(self.data)


def read_document(bench: Bench, location: Location) -> Document:
    if location.host == LOCAL:
        before = stamp(location.path)
        return Document(location, read_bytes(bench.fetch(location)), before)
    content = bench.host(location.host).read(location.path)
    return Document(location, content.data, content.stamp)


def save_document(bench: Bench, document: Document, text: str) -> Document:
    """Keeps the encoding and line ends. Refuses if the file changed since it was read."""
    encoding = detect_encoding(document.data)
    if "\r\n" in codecs.decode(document.data, encoding, "replace"):
        text = text.replace("\n", "\r\n")
    try:
        data = text.encode(encoding)
    except UnicodeEncodeError as error:
        raise InputError(
            f"{text[error.start]!r} cannot be saved in this file's encoding, {encoding}."
        ) from error
    location = document.location
    return Document(location, data, bench.host(location.host).write(location.path, data, document.stamp))
