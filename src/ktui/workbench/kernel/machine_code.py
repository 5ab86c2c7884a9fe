"""Reads the binary that a build made."""

import posixpath
import re
from dataclasses import replace

from ktui.model.errors import KtuiError
from ktui.model.kernel import Binary, Kernel
from ktui.model.location import LOCAL, Location
from ktui.model.passes import Link, Snapshot
from ktui.model.task import Task
from ktui.workbench.bench import Bench

_REGISTER_BYTES = 4
_GENERATED_FILES = ("kernel.", "my_kernel.")
"""How the name of the generated source begins. The second is what hipcc is given."""
_PLACE = re.compile(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d{1,9})")


def register_use(binary: Binary) -> dict[str, int | None]:
    """For a compiler that does not report them."""
    from ktui.workbench.binary.files import open_bytes

    try:
        code = open_bytes(Location(f"kernel{binary.suffix}"), binary.data).only(None, Task()).code
    except KtuiError:
        return {}
    usages = [kernel.usage for kernel in (code.kernels if code else ()) if kernel.usage]
    registers = [usage.vgprs for usage in usages if usage.vgprs is not None]
    spills = [usage.vgpr_spills * _REGISTER_BYTES for usage in usages if usage.vgpr_spills is not None]
    return {"registers": max(registers, default=None), "spill_bytes": max(spills, default=None)}


def linked_listing(kernel: Kernel, title: str) -> Snapshot:
    """One of the compiler's listings, tied to Python lines through its `.loc` directives."""
    assert kernel.binary and kernel.source
    text = kernel.binary.listings[title]
    generated = re.findall(r'\.file\s+(\d+)\s+"(?:.*/)?(?:my_)?kernel\.\w+"', text)
    python_lines = {link.row + 1: link for link in kernel.source.links}
    links: list[Link] = []
    link = None
    for row, content in enumerate(text.split("\n")):
        for file, line in _PLACE.findall(content):
            link = python_lines.get(int(line)) if file in generated else link
        if link and content.rstrip().endswith(";"):
            links.append(replace(link, row=row, exact=False))
    return Snapshot(text, tuple(links))


def machine_code(bench: Bench, host: str, kernel: Kernel, task: Task) -> Snapshot:
    """A link that goes through generated source is approximate."""
    from ktui.workbench.binary.files import open_bytes
    from ktui.workbench.binary.listings import disassemble

    assert kernel.binary and kernel.source
    location = Location(f"{kernel.name}{kernel.binary.suffix}", host or LOCAL)
    subject = open_bytes(location, kernel.binary.data).only(None, task)
    python_lines = {link.row + 1: link for link in kernel.source.links}
    rows: list[str] = []
    links: list[Link] = []
    for listing in disassemble(bench, subject, subject.code.kernels if subject.code else (), task):
        link, lines = None, listing.lines
        if kernel.listings and subject.code and not lines:
            lines = subject.code.line_table(task).of(listing.function)
        for instruction in listing.instructions:
            if label := listing.labels.get(instruction.address):
                rows.append(f"{label}:")
            source = lines.get(instruction.address)
            if source and kernel.listings:
                link = _own_line(kernel, source.file, source.line, link)
            elif source and source.file.rpartition("/")[2].startswith(_GENERATED_FILES):
                link = python_lines.get(source.line)
            if link and kernel.listings:
                links.append(replace(_at_a_product(kernel, instruction.text, link), row=len(rows)))
            elif link:
                links.append(replace(link, row=len(rows), exact=False))
            rows.append(f"  {instruction.text}")
    return Snapshot("\n".join(rows), tuple(links))


def _own_line(kernel: Kernel, file: str, line: int, last: Link | None) -> Link | None:
    """For a binary whose line table names the script. A library's code goes with the line before it."""
    if line and posixpath.basename(file) == posixpath.basename(kernel.file or ""):
        return Link(0, line)
    return last and replace(last, exact=False)


def _at_a_product(kernel: Kernel, instruction: str, link: Link) -> Link:
    """ptxas leaves an asynchronous product on the line of whatever it has scheduled before it."""
    products = [operation.line for operation in kernel.operations if operation.kind == "gemm"]
    if "MMA." not in instruction or link.line in products or not products:
        return link
    return Link(0, min(products, key=lambda line: abs(line - link.line)), exact=False)
