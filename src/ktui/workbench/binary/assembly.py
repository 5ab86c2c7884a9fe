"""From an object to assembly, and back."""

import os
import shlex
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ktui.model.binary import Assembled, Export
from ktui.model.errors import InputError
from ktui.model.location import LOCAL, Location
from ktui.model.task import Task
from ktui.model.text import one_line, plural
from ktui.storage.decoding import decode_text
from ktui.storage.files import write_file
from ktui.vendors.features.binary import Binaries
from ktui.vendors.registry import features
from ktui.workbench.bench import Bench
from ktui.workbench.binary.files import BinaryObject
from ktui.workbench.binary.launches import launch_comment
from ktui.workbench.binary.listings import with_tools
from ktui.workbench.binary.own_builds import is_own_build, note_build
from ktui.workbench.files.documents import read_document
from ktui.workbench.files.kinds import probe

ORIGIN = "// Disassembled from "
_SEAL = "\n// Checksum before any edit: "


def require_exportable(subject: BinaryObject) -> BinaryObject:
    if subject.problem:
        raise InputError(subject.problem, "Only a whole object of a known target can be exported.")
    if not (subject.code and subject.code.exportable):
        raise InputError(
            f"{subject.file.location} is for {subject.target}, which ktui has no assembler for.",
            "`ktui binary FILE --show disassembly` prints a listing.",
        )
    return subject


def export_assembly(
    bench: Bench,
    subject: BinaryObject,
    output: Location | None = None,
    *,
    exact: bool = False,
    overwrite: bool = False,
    task: Task | None = None,
) -> Export:
    """Writes the export to `output` even if it does not verify."""
    code, home, running = require_exportable(subject).code, subject.file.location, task or Task()
    assert code
    if output:
        overwrite = overwrite or _is_unedited_export(bench, output)
        _check_output(bench, output, home, overwrite)
    export = with_tools(bench, subject, lambda host: code.export(host, exact, running))
    if not export.tried and home.host != LOCAL:
        export = code.export(bench.host(home.host), exact, running)
    heading = f"{ORIGIN}{one_line(str(home))}\n{launch_comment(subject.file.launch)}"
    lines = {address: line + heading.count("\n") for address, line in export.line_at.items()}
    export = replace(export, text=_sealed(heading + export.text), line_at=lines)
    if output:
        _save(bench, output, export.text.encode(errors="replace"), overwrite)
    return export


def assemble_file(
    bench: Bench,
    source: Location,
    output: Location | None = None,
    *,
    target: str | None = None,
    include_folders: Sequence[str] = (),
    defines: Mapping[str, int] | None = None,
    overwrite: bool = False,
    task: Task | None = None,
) -> Assembled:
    """Builds on the source's host. `output` is written only if the build succeeds."""
    task = task or Task()
    text = read_document(bench, source).text
    if "\0" in text:
        raise InputError(
            f"{source} is not assembly text.", "`ktui disasm` exports a code object as assembly."
        )
    if output:
        overwrite = overwrite or is_own_build(bench, output)
        _check_output(bench, output, source, overwrite)
    vendors = features(Binaries)
    target = target or next(filter(None, (vendor.assembly_target(text) for vendor in vendors)), None)
    if target is None:
        raise InputError(f"{source} names no target.", "Add its target directive, or pass --target.")
    host = bench.host(source.host)
    attempts = (
        vendor.assemble(host, text, source.path, target, include_folders, task, defines) for vendor in vendors
    )
    built = next(filter(None, attempts), None)
    if built is None:
        raise InputError(f"Unknown target {target!r}: ktui has no assembler for it.")
    if output and built.data is not None:
        _save(bench, output, built.data, overwrite)
        note_build(bench, output, built.data)
    return built


def source_of(built: Location) -> Location | None:
    """The Assembly pane builds the export `x.s` as `x.edited.co`."""
    stem = built.path.removesuffix(".edited.co")
    return Location(f"{stem}.s", built.host) if stem != built.path else None


def original_of(bench: Bench, built: Location) -> Location | None:
    """The object whose export this was built from, if the export still says so."""
    source = source_of(built)
    if source is None or not exists(bench, source):
        return None
    first_line = decode_text(probe(bench, source, limit=0).head).partition("\n")[0]
    return origin_of(first_line.rstrip())


def origin_of(text: str) -> Location | None:
    """The object that the first line of an export names."""
    first_line = text.partition("\n")[0]
    return Location.parse(first_line.removeprefix(ORIGIN)) if first_line.startswith(ORIGIN) else None


def exists(bench: Bench, location: Location) -> bool:
    if location.host == LOCAL:
        return os.path.lexists(os.path.expanduser(location.path))
    return bench.host(location.host).stamps([location.path])[0] is not None


def _sealed(text: str) -> str:
    return f"{text}{_SEAL}{zlib.crc32(text.encode(errors='replace')):08x}\n"


def _is_unedited_export(bench: Bench, output: Location) -> bool:
    """Replacing one loses nothing."""
    if not (exists(bench, output) and probe(bench, output, limit=0).head.startswith(ORIGIN.encode())):
        return False
    text = read_document(bench, output).text
    return text == _sealed(text.rpartition(_SEAL)[0])


def _check_output(bench: Bench, output: Location, source: Location, overwrite: bool) -> None:
    if output.host == source.host and os.path.realpath(output.path) == os.path.realpath(source.path):
        raise InputError(f"{output} is the input too.", "Choose another name for the output.")
    if not overwrite and exists(bench, output):
        raise InputError(f"{output} already exists.", "Choose another name, or pass --force.")


def _save(bench: Bench, output: Location, data: bytes, overwrite: bool) -> None:
    if output.host == LOCAL:
        write_file(bench.fetch(output), data, overwrite=overwrite)
    else:
        host = bench.host(output.host)
        host.write(output.path, data, host.stamps([output.path])[0] if overwrite else None)


def export_verdict(export: Export) -> str:
    if not export.tried:
        return f"Not verified. {export.differences[0]}"
    if not export.verified:
        return f"Reassembled, it differs. First difference: {export.differences[0]}"
    if export.identical:
        return "Reassembled, it is identical in code, descriptors and metadata."
    return "Reassembled, it is identical in disassembly, but not in every byte."


def export_remarks(export: Export) -> list[str]:
    counts = ((export.raw_instructions, "instruction"), (export.raw_descriptors, "descriptor"))
    raw = " and ".join(plural(count, noun) for count, noun in counts if count)
    return ([f"Written as raw words, because the assembler cannot write them: {raw}."] if raw else []) + [
        *export.notes
    ]


def export_record(export: Export) -> dict[str, Any]:
    return {
        "verified": export.verified,
        "differences": list(export.differences),
        "identical": export.identical,
        "raw_instructions": export.raw_instructions,
        "raw_descriptors": export.raw_descriptors,
        "notes": list(export.notes),
    }


def assembled_record(built: Assembled) -> dict[str, Any]:
    """`verified` and `differences` are there as for an export: a build that fails differs by its errors."""
    return {
        "verified": built.data is not None,
        "differences": [f"line {e.line}: {e.message}" if e.line else e.message for e in built.errors],
        "target": built.target,
        "commands": [shlex.join(argv) for argv in built.commands],
        "output": built.output,
        "diagnostics": [vars(found) for found in built.diagnostics],
    }
