"""The pane's tabs as text, for the command line and for agents."""

from collections.abc import Iterator, Sequence
from typing import Any

from ktui.formats.elf.views import header_tree, section_table, segment_table, symbol_table
from ktui.model.binary import Field, Table
from ktui.model.errors import InputError
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.binary.files import BinaryFile, BinaryObject
from ktui.workbench.binary.listings import disassemble, listing_lines
from ktui.workbench.demangling import readable_names

VIEWS = ("disassembly", "descriptor", "metadata", "header", "segments", "sections", "symbols")
_OF_THE_FILE = VIEWS[VIEWS.index("header") :]

Detail = Table | list[str]


def header_fields(subject: BinaryObject) -> list[Field]:
    code = subject.code
    return [*(header_tree(code.elf, code.identity()) if code else ()), *subject.bundles]


def subject_for(file: BinaryFile, view: str, target: str | None, task: Task) -> BinaryObject:
    """Unless one of its several objects is named, a file shows its own structure."""
    if target is None and len(file.contents) > 1 and view in _OF_THE_FILE:
        return file.load(len(file.members) - 1, task)
    return file.only(target, task, whole=False)


def details(
    bench: Bench, subject: BinaryObject, view: str, kernel: str | None = None, task: Task | None = None
) -> Iterator[Detail]:
    """`view` is one of `VIEWS`. `kernel` keeps the functions whose names hold it."""
    code, task = subject.code, task or Task()
    if view == "header":
        yield list(_tree_lines(header_fields(subject)))
        return
    if code is None:
        raise InputError(f"{subject.file.location} holds no ELF object there.", subject.file.note)
    if view in ("segments", "sections"):
        yield segment_table(code.elf) if view == "segments" else section_table(code.elf)
        return
    readable = readable_names(bench, (symbol.name for symbol in code.elf.symbols), task)
    if view == "symbols":
        yield symbol_table(code.elf, readable)
        return
    functions = [
        f for f in code.functions if not kernel or kernel in f.name or kernel in readable.get(f.name, "")
    ]
    functions = [function for function in functions if function.name == kernel] or functions
    if kernel and not functions:
        raise InputError(f"No kernel of {subject.file.location} has {kernel!r} in its name.")
    if view == "disassembly":
        for listing in disassemble(bench, subject, functions, task):
            yield list(listing_lines(code.with_source_lines(listing, task), readable))
        if code.lines_problem:
            yield [f"// {code.lines_problem}"]
        return
    for function in (function for function in functions if function.usage):
        title = f"{readable.get(function.name, function.name)}:"
        if view == "descriptor":
            yield [title, *_tree_lines(code.descriptor(function), "  ")]
        elif metadata := code.metadata(function):
            yield from ([title], metadata.arguments, [line.text for line in metadata.yaml])


def detail_record(detail: Detail) -> Any:
    if isinstance(detail, Table):
        return [dict(zip(detail.columns, row.cells, strict=True)) for row in detail.rows]
    return "\n".join(detail)


def _tree_lines(fields: Sequence[Field], indent: str = "") -> Iterator[str]:
    for field in fields:
        yield f"{indent + field.name:<44} {field.value:<12} {field.note}".rstrip()
        yield from _tree_lines(field.children, indent + "  ")
