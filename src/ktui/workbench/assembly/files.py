"""Opens an assembly file, or a code object as assembly."""

import posixpath
from dataclasses import dataclass, replace

from ktui.model.assembly import SourceOptions
from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.model.text import format_bytes
from ktui.vendors.features.assembly import Assembly, Program
from ktui.vendors.registry import features
from ktui.workbench.bench import Bench
from ktui.workbench.documents import Document, read_document
from ktui.workbench.kinds import binary as binary_kind
from ktui.workbench.kinds import probe
from ktui.workbench.watching import Stamps, take_stamps

SOURCE_LIMIT = 64 * 2**20
_HEAD_CHARACTERS = 65536


@dataclass(frozen=True, eq=False)
class AssemblyFile:
    location: Location
    text: str
    options: SourceOptions
    program: Program
    document: Document | None
    """The file as it is on disk. `None` if `text` is the disassembly of a code object."""
    stamps: Stamps
    """Of the file and of every path where an include was looked for."""

    @property
    def origin(self) -> Location | None:
        """The code object that it was disassembled from."""
        from ktui.workbench.binary.assembly import ORIGIN

        first_line = self.text[:4096].partition("\n")[0]
        return Location.parse(first_line.removeprefix(ORIGIN)) if first_line.startswith(ORIGIN) else None


def open_assembly(
    bench: Bench, location: Location, options: SourceOptions | None = None, task: Task | None = None
) -> AssemblyFile:
    """The lines of a code object are those that `ktui disasm` writes."""
    options, task = options or SourceOptions(), task or Task()
    stamps = take_stamps(bench, location.host, [location.path])
    found = probe(bench, location, limit=0)
    if found.is_folder:
        raise InputError(f"{location} is a folder.", "Name an assembly file or a code object.")
    if binary_kind.recognises(found):
        return _read(
            bench, location, _disassemble(bench, location, options, task), options, None, stamps, task
        )
    if found.size > SOURCE_LIMIT:
        raise InputError(f"{location} is larger than the limit of {format_bytes(SOURCE_LIMIT)}.")
    document = read_document(bench, location)
    if "\0" in (text := document.text):
        raise InputError(f"{location} is neither assembly text nor a code object.")
    return _read(bench, location, text, options, document, stamps, task)


def with_text(bench: Bench, file: AssemblyFile, text: str, task: Task) -> AssemblyFile:
    """The file as it would be with unsaved edits."""
    return _read(bench, file.location, text, file.options, file.document, file.stamps, task)


def _disassemble(bench: Bench, location: Location, options: SourceOptions, task: Task) -> str:
    from ktui.workbench.binary import export_assembly, open_binary

    binary = open_binary(bench, location, task)
    subject = binary.only(options.target if len(binary.contents) > 1 else None, task)
    return export_assembly(bench, subject, task=task).text


def _read(
    bench: Bench,
    location: Location,
    text: str,
    options: SourceOptions,
    document: Document | None,
    stamps: Stamps,
    task: Task,
) -> AssemblyFile:
    seen = dict(stamps)

    def load(path: str) -> str | None:
        seen.update(take_stamps(bench, location.host, [path]))
        return None if seen[path] is None else read_document(bench, Location(path, location.host)).text

    vendors = features(Assembly)
    vendor = next((vendor for vendor in vendors if vendor.recognises(text[:_HEAD_CHARACTERS])), vendors[0])
    # A relative include folder is beside the file.
    folders = tuple(posixpath.join(posixpath.dirname(location.path), f) for f in options.include_folders)
    is_member_number = document is None and (options.target or "").isdecimal()
    reading = replace(options, include_folders=folders, target=None if is_member_number else options.target)
    return AssemblyFile(
        location, text, options, vendor.read(text, location.path, reading, load, task), document, seen
    )
