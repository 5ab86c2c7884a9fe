"""Exports an object, assembles the export, and falls back to raw bytes for what did not come back."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from ktui.formats.blob import Blob
from ktui.formats.elf import Elf
from ktui.hosts.host import Host
from ktui.model.binary import Assembled, Export, undecoded
from ktui.model.errors import InputError, UnavailableError
from ktui.model.task import Task
from ktui.vendors.amd.binary.code_object import AmdCodeObject
from ktui.vendors.amd.binary.comparison import Comparison
from ktui.vendors.amd.binary.listing import REPAIRED
from ktui.vendors.amd.binary.source import OLDEST_WRITABLE_VERSION, Plan, Source
from ktui.vendors.amd.llvm.assembler import assemble, encode_each, link_alone
from ktui.vendors.amd.llvm.disassembler import decode

_ROUNDS = 12
_DIFFERENCES = 20


def export(subject: AmdCodeObject, host: Host, exact: bool, task: Task) -> Export:
    if subject.unsupported:
        raise InputError(f"Cannot export an object of an {subject.unsupported}.")
    if subject.elf.linked:
        return _RoundTrip(subject, host, exact, task).run()
    blob = subject.elf.blob
    linked = AmdCodeObject(Elf(Blob.of(link_alone(host, blob.read(0, blob.size), task))))
    found = _RoundTrip(linked, host, exact, task).run()
    line_at: dict[int, int] = {}
    # With several sections of code, one address would stand for several instructions.
    if len(subject.code_sections) == len(linked.code_sections) == 1:
        shift = subject.code_sections[0].address - linked.code_sections[0].address
        line_at = {address + shift: line for address, line in found.line_at.items()}
    note = "The object was not linked yet. The export is of what `ld.lld -shared` makes of it."
    return replace(found, notes=(note, *found.notes), line_at=line_at)


class _RoundTrip:
    def __init__(self, subject: AmdCodeObject, host: Host, exact: bool, task: Task) -> None:
        self._subject = subject
        self._host = host
        self._exact = exact
        self._task = task
        functions = [function for function in subject.functions if function.size]
        self._listings = [
            subject.with_source_lines(listing, task) for listing in subject.disassemble(host, functions, task)
        ]
        for listing in self._listings:
            if listing.function.usage and not listing.mix():
                raise InputError(f"Cannot export this object: {undecoded(listing.function, subject.target)}.")
        self._wave_size = subject.wave_size(functions[0]) if functions else subject.processor.wave_size
        self._plan = Plan()
        self._probed = False

    def run(self) -> Export:
        for _ in range(_ROUNDS):
            self._task.report("Assembling the export")
            source = Source(self._subject, self._listings, self._plan)
            try:
                built = self._assemble(source.text)
            except UnavailableError as error:
                untried = self._outcome(source, [f"{error.cause} {error.next_step}"], identical=False)
                return replace(untried, tried=False)
            if built.data is None:
                identical = False
                differences = [f"the export does not assemble: {error.message}" for error in built.errors]
                again = self._avoid_errors(source, built)
            else:
                comparison = Comparison(
                    self._subject, AmdCodeObject(Elf(Blob.of(built.data))), self._listings
                )
                differences, identical, again = self._compare(comparison)
            if not again:
                break
        return self._outcome(source, differences, identical)

    def _assemble(self, text: str) -> Assembled:
        return assemble(self._host, text, wave_size=self._wave_size, task=self._task)

    def _avoid_errors(self, source: Source, built: Assembled) -> bool:
        """Whether the plan changed."""
        plan, changed = self._plan, False
        kernels: dict[str, str] = {}
        instruction_lines = set(source.line_at.values())
        for error in built.errors:
            if error.line in source.directive_at:
                # The errors after the first in a descriptor only follow from it.
                kernels.setdefault(*source.directive_at[error.line or 0])
            elif error.line in instruction_lines:
                changed = self._probe() or changed
            elif not plan.raw_metadata and (
                error.line in source.metadata_lines or "metadata" in error.message
            ):
                plan.raw_metadata = changed = True
        for kernel, directive in kernels.items():
            if directive:
                plan.refused_directives.add((kernel, directive))
            else:
                plan.raw_descriptors.add(kernel)
        return changed or bool(kernels)

    def _compare(self, comparison: Comparison) -> tuple[list[str], bool, bool]:
        """The differences that count, whether all is identical, and whether the plan changed."""
        plan = self._plan
        code, descriptors, metadata = (
            comparison.code(),
            comparison.descriptors(),
            comparison.metadata(self._exact),
        )
        again = bool(code) and self._probe()
        if descriptors.keys() - plan.raw_descriptors:
            plan.raw_descriptors |= descriptors.keys()
            again = True
        if metadata and not plan.raw_metadata:
            plan.raw_metadata = again = True
        if self._exact and not descriptors and comparison.moved() and not plan.keep_distance:
            plan.keep_distance = again = True
        others = [*descriptors.values(), *metadata, *([] if descriptors else comparison.data())]
        identical = not (code or others or comparison.metadata(exact=True))
        if code and not (self._exact or again):
            code = comparison.disassembly(self._host, self._task)
        return [*code, *others], identical, again

    def _probe(self) -> bool:
        """Assembles each distinct instruction alone, once. Whether any must be written as raw words."""
        if self._probed:
            return False
        self._probed = True
        self._task.report("Trying each instruction")
        encodings: dict[bytes, tuple[str, bool]] = {}
        for listing in self._listings:
            code, start = self._subject.code(listing.function), listing.function.address
            for found in listing.instructions:
                if found.kind != "data" and (found.target is None or found.kind != "branch"):
                    raw = code[found.address - start : found.address - start + found.size]
                    encodings[raw] = found.text, REPAIRED in found.note
        subject, texts = self._subject, list({text for text, _ in encodings.values()})
        target = subject.processor.llvm_name + subject.target_id.features
        written = encode_each(self._host, texts, target, self._wave_size, self._task)
        wrong = {raw: written[text] for raw, (text, _) in encodings.items() if written[text] != raw}
        if not self._exact:
            alike = [raw for raw, new in wrong.items() if not encodings[raw][1] and len(new) == len(raw)]
            pieces = [(wrong[raw], self._wave_size) for raw in alike]
            for raw, again in zip(
                alike, decode(self._host, self._subject.processor, pieces, self._task), strict=True
            ):
                if again.texts == [encodings[raw][0]]:
                    del wrong[raw]
        self._plan.raw_encodings = set(wrong)
        return bool(wrong)

    def _outcome(self, source: Source, differences: list[str], identical: bool) -> Export:
        return Export(
            source.text,
            verified=not differences,
            identical=identical,
            differences=tuple(islice(differences, _DIFFERENCES)),
            notes=(*source.notes, *self._losses()),
            raw_instructions=source.raw_instructions,
            raw_descriptors=len(self._plan.raw_descriptors),
            line_at=source.line_at,
        )

    def _losses(self) -> Iterator[str]:
        subject = self._subject
        if subject.version < OLDEST_WRITABLE_VERSION:
            yield "`ktui asm` builds this as code object version 3 again. Plain clang builds version 4."
        if subject.processor.llvm_name != subject.processor.name:
            name, successor = subject.processor.name, subject.processor.llvm_name
            yield f"LLVM no longer knows {name}: the export is for {successor}."
        if subject.lines_problem:
            yield subject.lines_problem
        if subject.elf.section(".debug_str") or subject.elf.section(".debug_frame"):
            kept = any(listing.lines for listing in self._listings)
            yield (
                "Of the debug information, only source lines are exported."
                if kept
                else "Debug information is not exported."
            )
