"""An AMDGPU source file, as the workbench sees it."""

import functools
import re
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from ktui.model.assembly import CheckReport, LaunchOptions, SourceOptions
from ktui.model.errors import InputError
from ktui.model.layout import Access, Addresses, Layout
from ktui.model.task import Task
from ktui.vendors.amd.assembly.checks import check
from ktui.vendors.amd.assembly.checks.gaps import is_instruction
from ktui.vendors.amd.assembly.code import split_kernels
from ktui.vendors.amd.assembly.listing import AmdListing
from ktui.vendors.amd.assembly.source.expressions import ExpressionError, evaluate
from ktui.vendors.amd.assembly.source.operands import resolve_registers
from ktui.vendors.amd.assembly.source.reader import read_source
from ktui.vendors.amd.assembly.source.records import Source
from ktui.vendors.amd.isa import find_arch
from ktui.vendors.features.assembly import Listing, Loader, Program

if TYPE_CHECKING:
    from ktui.vendors.amd.assembly.emulator.values import Array
    from ktui.vendors.amd.assembly.layout import KernelLayouts

_METADATA_TARGET = re.compile(r"amdhsa\.target:.*?(gfx\w+)")
_TELLTALES = (
    (
        "gfx1250",
        ("s_wait_alu", "s_set_vgpr_msb", "s_wait_xcnt", "s_wait_tensorcnt", "s_wait_asynccnt", "tensor_"),
    ),
    ("gfx1201", ("s_wait_",)),
    ("gfx1100", ("ds_load", "ds_store", "s_load_b", "global_load_b", "global_store_b", "v_dual_")),
    ("gfx1030", ("v_add_nc_", "s_waitcnt_vscnt")),
    ("gfx950", ("ds_read_b64_tr", "v_mfma_scale", "v_permlane16_swap", "v_permlane32_swap")),
)
_USUAL_TARGET = "gfx942"


class AmdProgram(Program):
    known_targets = ("gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250", "gfx1251")

    def __init__(self, text: str, path: str, options: SourceOptions, load: Loader, task: Task) -> None:
        chosen = find_arch(options.target).name if options.target else None
        self._source = source = read_source(text, path, options, load, task)
        self._options = options
        self._notes: list[str] = []
        self._arch = find_arch(chosen or self._find_target(source))
        self._codes = {code.name: code for code in split_kernels(source, self._arch, options.entry_mode)}
        self._layouts: dict[str, KernelLayouts] = {}
        self.path = path
        self.target = self._arch.name
        self.names_target = source.target is not None
        self.files = list(source.texts)
        self.kernels = list(self._codes)
        self.is_empty = not source.lacks_includes and not any(
            is_instruction(statement.instruction.name) for statement in source.statements
        )
        self.constants = source.constants
        self.symbols = [replace(s, kind="kernel") if s.name in self._codes else s for s in source.symbols]
        self.faults = [f"Line {fault.line}: {fault.message}" for fault in source.faults]

    def _find_target(self, source: Source) -> str:
        for stated in (source.target, *_METADATA_TARGET.findall(source.metadata)):
            try:
                return find_arch(stated or "").name
            except InputError:
                continue
        names = {statement.instruction.name for statement in source.statements}
        matching = (target for target, prefixes in _TELLTALES if any(n.startswith(prefixes) for n in names))
        guess = next(matching, _USUAL_TARGET)
        self._notes.append(f"The file names no target, so {guess} is guessed from its instructions.")
        return guess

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

    def check(self, task: Task) -> CheckReport:
        return check(
            self._source, list(self._codes.values()), self._arch, self._options, list(self._notes), task
        )

    def layout(
        self, kernel: str, launch: LaunchOptions, task: Task, only: Collection[int] | None = None
    ) -> Layout:
        return self._layouts_of(kernel).layout(launch, task, only)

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
