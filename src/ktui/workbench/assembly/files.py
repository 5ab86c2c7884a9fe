"""Opens an assembly file, or a code object as assembly."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ktui.languages.registry import is_program
from ktui.model.assembly import SourceOptions
from ktui.model.errors import InputError
from ktui.model.location import LOCAL, Location
from ktui.model.task import Task
from ktui.model.text import format_bytes
from ktui.vendors.features.assembly import Assembly, Program
from ktui.vendors.registry import features
from ktui.workbench.bench import Bench
from ktui.workbench.binary.launches import CachedLaunch, cached_launch
from ktui.workbench.files.documents import Document, read_document
from ktui.workbench.files.kinds import binary as binary_kind
from ktui.workbench.files.kinds import probe
from ktui.workbench.files.watching import Stamps, take_stamps

SOURCE_LIMIT = 64 * 2**20
_HEAD_CHARACTERS = 65536
_NAMES_TRIED = 100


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
    function_addresses: Mapping[str, int] = field(default_factory=dict)
    lines_by_address: Mapping[int, int] = field(default_factory=dict)
    cached_launch: CachedLaunch | None = None
    """What Triton wrote beside it."""

    @property
    def include_folders(self) -> tuple[str, ...]:
        return _include_folders(self.location, self.options)

    def line_at(self, function: str, offset: int | None) -> int | None:
        """Of an instruction in a disassembly."""
        start = self.function_addresses.get(function)
        return None if start is None or offset is None else self.lines_by_address.get(start + offset)

    def require_instructions(self) -> None:
        if self.program.is_empty:
            hint = "".join(self.program.faults[:1]) or "Name AMDGPU assembly or a code object."
            raise InputError(f"{self.location} holds no GPU instructions.", hint)

    @property
    def origin(self) -> Location | None:
        """The code object that it was disassembled from."""
        from ktui.workbench.binary.assembly import origin_of

        return origin_of(self.text[:4096])


def open_assembly(
    bench: Bench, location: Location, options: SourceOptions | None = None, task: Task | None = None
) -> AssemblyFile:
    """The lines of a code object are those that `ktui disasm` writes."""
    options, task = options or SourceOptions(), task or Task()
    stamps = take_stamps(bench, location.host, [location.path])
    found = probe(bench, location, limit=0)
    if found.is_folder:
        raise InputError(f"{location} is a folder.", "Name an assembly file or a code object.")
    if is_program(found.path):
        raise InputError(f"{location} is source code, not assembly.", "`ktui compile` reads that.")
    if binary_kind.recognises(found):
        return _open_binary(bench, location, options, stamps, task)
    if found.size > SOURCE_LIMIT:
        raise InputError(f"{location} is larger than the limit of {format_bytes(SOURCE_LIMIT)}.")
    document = read_document(bench, location)
    if "\0" in (text := document.text):
        raise InputError(f"{location} is neither assembly text nor a code object.")
    return _read(bench, location, text, options, document, stamps, task)


def with_text(bench: Bench, file: AssemblyFile, text: str, task: Task) -> AssemblyFile:
    """The file as it would be with unsaved edits."""
    return _read(bench, file.location, text, file.options, file.document, file.stamps, task)


def save_disassembly(bench: Bench, file: AssemblyFile) -> Location:
    """Beside the code object, under a name that is free."""
    host, stem = file.location.host, posixpath.splitext(file.location.path)[0]
    names = [f"{stem}.s", *(f"{stem}-{number}.s" for number in range(2, _NAMES_TRIED))]
    path = next((name for name, stamp in take_stamps(bench, host, names).items() if stamp is None), names[0])
    bench.host(host).write(path, file.text.encode(errors="replace"), None)
    return Location(path, host)


def _open_binary(
    bench: Bench, location: Location, options: SourceOptions, stamps: Stamps, task: Task
) -> AssemblyFile:
    from ktui.workbench.binary import export_assembly, open_binary

    binary = open_binary(bench, location, task)
    # Among several objects, the target chooses one.
    chooses = len(binary.contents) > 1
    subject = binary.only(options.target if chooses else None, task)
    export = export_assembly(bench, subject, task=task)
    file = _read(
        bench,
        location,
        export.text,
        replace(options, target=None) if chooses else options,
        None,
        stamps,
        task,
    )
    starts = {function.name: function.address for function in subject.code.functions} if subject.code else {}
    return replace(file, options=options, function_addresses=starts, lines_by_address=export.line_at)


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
    reading = replace(
        options,
        include_folders=_include_folders(location, options),
        # An export has been assembled already.
        assembles_at_once=options.assembles_at_once and document is not None,
    )
    hosts = [bench.host(name) for name in dict.fromkeys((LOCAL, location.host))]
    program = vendor.read(text, location.path, reading, load, task, hosts)
    cached = cached_launch(bench, location)
    cached = cached if cached and cached.name in program.kernels else None
    return AssemblyFile(location, text, options, program, document, seen, cached_launch=cached)


def _include_folders(location: Location, options: SourceOptions) -> tuple[str, ...]:
    """A relative one starts from the file's own folder."""
    return tuple(posixpath.join(posixpath.dirname(location.path), name) for name in options.include_folders)
