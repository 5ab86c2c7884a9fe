"""An AMDGPU source file, as the workbench sees it."""

import functools
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from ktui.hosts.host import Host
from ktui.model.assembly import CheckReport, LaunchOptions, Problem, SourceOptions
from ktui.model.binary import Assembled
from ktui.model.errors import UnavailableError
from ktui.model.layout import Access, Addresses, Layout
from ktui.model.pressure import Pressure
from ktui.model.task import Task
from ktui.vendors.amd.assembly.checks import check, find_overruns
from ktui.vendors.amd.assembly.checks.gaps import is_instruction
from ktui.vendors.amd.assembly.code import Code, split_kernels
from ktui.vendors.amd.assembly.jumps import named_places
from ktui.vendors.amd.assembly.launch import Launches
from ktui.vendors.amd.assembly.listing import AmdListing
from ktui.vendors.amd.assembly.liveness import find_pressure
from ktui.vendors.amd.assembly.preload import find_misplaced_entry, has_second_entry, second_entry
from ktui.vendors.amd.assembly.source.expressions import ExpressionError, evaluate
from ktui.vendors.amd.assembly.source.operands import resolve_registers
from ktui.vendors.amd.assembly.source.reader import read_source
from ktui.vendors.amd.assembly.source.records import Fault, Source
from ktui.vendors.amd.assembly.source.words import decode_words, resolve_distances
from ktui.vendors.amd.assembly.target import Guess, guess_target, stated_target
from ktui.vendors.amd.assembly.tools import Tools
from ktui.vendors.amd.isa import find_arch
from ktui.vendors.amd.llvm.assembler import source_target
from ktui.vendors.amd.processors import find_processor
from ktui.vendors.features.assembly import Listing, Loader, Program

if TYPE_CHECKING:
    from ktui.vendors.amd.assembly.emulator.values import Array
    from ktui.vendors.amd.assembly.layout import KernelLayouts

_TARGET_SYMBOLS = (".amdgcn.gfx_generation", "__gfx", "__GFX")


class AmdProgram(Program):
    known_targets = ("gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250", "gfx1251")

    def __init__(
        self,
        text: str,
        path: str,
        options: SourceOptions,
        load: Loader,
        task: Task,
        hosts: Sequence[Host] = (),
    ) -> None:
        self._options = options
        self._tools = Tools(hosts)
        self._guess: Guess | None = None
        self._early = self._assemble_early(text, path, task) if options.assembles_at_once else None
        self._source = source = self._read(text, path, load, task)
        self._read_numbers(task)
        self._codes = {code.name: code for code in split_kernels(source, self._arch, options.entry_mode)}
        self._layouts: dict[str, KernelLayouts] = {}
        self.path = path
        self.target = self._arch.name
        self.names_target = source.target is not None
        self.guess = self._guess.note if self._guess else ""
        self.files = list(source.texts)
        self.kernels = list(self._codes)
        self.is_empty = not source.lacks_includes and not any(
            is_instruction(statement.instruction.name) for statement in source.statements
        )
        self.constants = source.constants
        self.symbols = [replace(s, kind="kernel") if s.name in self._codes else s for s in source.symbols]
        self.faults = [f"Line {fault.line}: {fault.message}" for fault in source.faults]
        if self.is_empty and source.sizes:
            self.faults.append(f"None of its words decodes as an instruction of {self.target}.")

    def _assemble_early(self, text: str, path: str, task: Task) -> tuple[str, Future[Assembled]] | None:
        """With the target that it is for. A file's includes decide which host must assemble it."""
        target = (self._options.target or source_target(text) or "").partition(":")[0]
        if find_processor(target) is None or "include" in text:
            return None
        pool = ThreadPoolExecutor(1)
        built = pool.submit(self._tools.assemble, Source(path, {path: text}), target, self._options, task)
        pool.shutdown(wait=False)
        return target, built

    def _read(self, text: str, path: str, load: Loader, task: Task) -> Source:
        """Also settles the target, which the assembler knows before it reads the first line."""
        options = self._options
        chosen = options.target and find_arch(options.target).name
        source = read_source(text, path, options, load, task)
        target = chosen or stated_target(source)
        if target is None:
            self._guess = guess_target(source, options, self._tools, task)
            target = self._guess.target
        self._arch = find_arch(target)
        if not chosen and any(name in text for text in source.texts.values() for name in _TARGET_SYMBOLS):
            return read_source(text, path, replace(options, target=target), load, task)
        return source

    def _read_numbers(self, task: Task) -> None:
        source, tools, target = self._source, self._tools, self._arch.name

        @functools.cache
        def wave_size() -> int:
            launches = Launches(source, self._arch)
            return launches.of(next(iter(launches.by_name), "")).wave_size

        try:
            if source.words:
                decode_words(source, lambda pieces: tools.decode(pieces, target, wave_size(), task))
        except UnavailableError as error:
            line = source.statements[min(source.words)].line
            source.faults.append(
                Fault(line, f"These words cannot be decoded. {error.cause} {error.next_step}")
            )
        source.places = named_places(
            [statement.instruction for statement in source.statements], source.labels
        )
        # A branch that is left without a target is reported where it is reached.
        with suppress(UnavailableError):
            resolve_distances(source, lambda texts: tools.encode(texts, target, wave_size(), task))

    @functools.cached_property
    def listing(self) -> Listing:
        return AmdListing(self._source, list(self._codes.values()), self.symbols)

    def resolve(self, text: str) -> str:
        try:
            resolved = resolve_registers(text, self.constants.get)
            return resolved if resolved != text else str(evaluate(text, self.constants.get))
        except ExpressionError:
            return text

    def kernel_at(self, line: int) -> str | None:
        later = (code.name for code in self._codes.values() if code.line(-1) >= line)
        return next(later, self.kernels[-1] if self.kernels else None)

    def assemble(self, task: Task) -> Assembled | None:
        if self._source.is_listing:
            return None
        if self._guess and self._guess.built:
            return self._guess.built
        if self._early and self._early[0] == self.target:
            return self._early[1].result()
        return self._tools.assemble(self._source, self.target, self._options, task)

    def check(self, task: Task, launch: LaunchOptions | None = None) -> CheckReport:
        notes = [self.guess] if self.guess else []
        kernels, launch = list(self._codes.values()), launch or LaunchOptions()
        entries = self._second_entries(task)
        return check(self._source, kernels, entries, self._arch, self._options, launch, notes, task)

    def overruns(self, task: Task, dynamic_bytes: int | None = None) -> list[Problem]:
        misplaced = (p for pair in self._second_entries(task).items() for p in find_misplaced_entry(*pair))
        return [*misplaced, *find_overruns(list(self._codes.values()), dynamic_bytes, task)]

    def _second_entries(self, task: Task) -> dict[Code, int | None]:
        def encode(texts: Sequence[str]) -> dict[str, bytes]:
            return self._tools.encode(texts, self.target, self._arch.default_wave_size, task)

        try:
            preloading = filter(has_second_entry, self._codes.values())
            return {code: second_entry(code, self._source, encode) for code in preloading}
        except UnavailableError:
            # The verdict says that there is no assembler.
            return {}

    def pressure(self, kernel: str, task: Task) -> Pressure:
        found = find_pressure(self._codes[kernel].with_callees([c.span for c in self._codes.values()]), task)
        return replace(found, caveats=(*found.caveats, *filter(None, [self.guess]), *self.faults[:1]))

    def layout(
        self, kernel: str, launch: LaunchOptions, task: Task, only: Collection[int] | None = None
    ) -> Layout:
        return replace(self._layouts_of(kernel).layout(launch, task, only), guesses_target=bool(self.guess))

    def addresses(
        self, layout: Layout, access: Access, workgroups: "Array", thread: int | None, task: Task
    ) -> Addresses:
        return self._layouts_of(layout.kernel).addresses(layout, access, workgroups, thread, task)

    def _layouts_of(self, kernel: str) -> "KernelLayouts":
        # Imported late: checking and reading need no numpy.
        from ktui.vendors.amd.assembly.layout import KernelLayouts

        if kernel not in self._layouts:
            self._layouts[kernel] = KernelLayouts(self._codes[kernel], self._source.marks)
        return self._layouts[kernel]
