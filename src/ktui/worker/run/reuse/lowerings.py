"""Records a kernel's lowering, and plays it back for a later kernel with the same fingerprint.

In the store, a line of the kernel's file is kept as its place among the kernel's lines. So a kernel that has
only moved is found again, and shows its new lines.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ktui.model.kernel import CompilerWarning
from ktui.model.run_events import LIBRARY_LINE, KernelKeyed, KernelReused, Lowered, Printout
from ktui.worker.run.adapter.compilation import Compilation
from ktui.worker.run.adapter.kernel import HostKernel
from ktui.worker.run.reuse import surroundings
from ktui.worker.run.reuse.store import Store, digest
from ktui.worker.run.state import RunState

_Lines = Mapping[int, int]


@dataclass(frozen=True)
class _Lowering:
    lowered: Lowered
    passes: tuple[tuple[str, float | None], ...]
    """The name of each, and the seconds that it took."""
    warnings: tuple[CompilerWarning, ...]

    def moved(self, lines: _Lines) -> "_Lowering":
        lowered = replace(self.lowered, source=_moved(self.lowered.source, lines))
        warnings = tuple(replace(one, line=one.line and lines[one.line]) for one in self.warnings)
        return _Lowering(lowered, self.passes, warnings)


@dataclass(frozen=True)
class _Printouts:
    """They are kept apart, since they are large and the caller often has them already."""

    around_passes: tuple[Printout | None, ...]
    """The IR before and after the first pass, then before and after the second, and so on."""

    def moved(self, lines: _Lines) -> "_Printouts":
        return _Printouts(tuple(one and _moved(one, lines) for one in self.around_passes))


class Lowerings:
    def __init__(self, run: RunState, store: Store) -> None:
        self._run = run
        self._store = store

    def lower(self, kernel: HostKernel, compilation: Compilation) -> None:
        request = self._run.request
        fingerprint = kernel.fingerprint() if request.reuse and kernel.is_listed else None
        if not (request.reuse and fingerprint):
            kernel.lower(compilation)
            return
        parts = (request.reuse.version, fingerprint.text, kernel.target.name, kernel.target.codegen)
        key = digest(*parts, surroundings.variables(), compilation.wants_llvm_passes)
        lines = (LIBRARY_LINE, *fingerprint.lines)
        stored = None if request.reuse.is_renewing else self._store.get(key, _Lowering)
        is_held = bool(stored) and compilation.wants_ir and key in request.reuse.held
        self._run.report(KernelKeyed(kernel.index, key, lines, is_held))
        if not (stored and self._replay(kernel, key, stored, dict(enumerate(lines)), is_held, compilation)):
            recorder = _Recorder(compilation)
            kernel.lower(recorder)
            file = None if fingerprint.holds_places else kernel.outline.file
            self._keep(key, recorder, {line: place for place, line in enumerate(lines)}, file)

    def _replay(
        self,
        kernel: HostKernel,
        key: str,
        stored: _Lowering,
        lines: _Lines,
        is_held: bool,
        compilation: Compilation,
    ) -> bool:
        """Returns false, having done nothing, if the store lacks the IR that is wanted."""
        printouts = _Printouts((None,) * 2 * len(stored.passes))
        if compilation.wants_ir and not is_held:
            if (found := self._store.get(f"{key}-ir", _Printouts)) is None:
                return False
            printouts = found.moved(lines)
        kernel.is_reused = True
        self._run.report(KernelReused(kernel.index, True))
        stored, irs = stored.moved(lines), iter(printouts.around_passes)
        for name, seconds in () if is_held else stored.passes:
            compilation.pass_started(name, next(irs))
            compilation.pass_finished(seconds, next(irs))
        for warning in stored.warnings:
            compilation.warn(warning)
        compilation.lowered(stored.lowered)
        return True

    def _keep(self, key: str, recorder: "_Recorder", places: _Lines, file: str | None) -> None:
        """Nothing is kept that names a line in its text, or that has one which the kernel lacks."""
        lowering, printouts = recorder.lowering(), _Printouts(tuple(recorder.printouts))
        texts = [lowering.lowered.source.text, *(warning.message for warning in lowering.warnings)]
        if file and any(file in text for text in (*texts, *(one.text for one in recorder.printouts if one))):
            return
        try:
            lowering, printouts = lowering.moved(places), printouts.moved(places)
        except KeyError:
            return
        if recorder.wants_ir:
            self._store.put(f"{key}-ir", printouts)
        self._store.put(key, lowering)


class _Recorder(Compilation):
    """Passes everything on."""

    def __init__(self, inner: Compilation) -> None:
        self._inner = inner
        self.is_shown, self.wants_ir = inner.is_shown, inner.wants_ir
        self.wants_llvm_passes = inner.wants_llvm_passes
        self.printouts: list[Printout | None] = []
        self._passes: list[tuple[str, float | None]] = []
        self._warnings: list[CompilerWarning] = []
        self._lowered: Lowered | None = None

    def lowering(self) -> _Lowering:
        assert self._lowered
        return _Lowering(self._lowered, tuple(self._passes), tuple(self._warnings))

    def pass_started(self, name: str, ir: Printout | None) -> None:
        super().pass_started(name, ir)
        self.printouts.append(ir)
        self._inner.pass_started(name, ir)

    def pass_finished(self, seconds: float | None, ir: Printout | None) -> None:
        self._passes.append((self.running_pass or "", seconds))
        self.printouts.append(ir)
        super().pass_finished(seconds, ir)
        self._inner.pass_finished(seconds, ir)

    def lowered(self, lowered: Lowered) -> None:
        self._lowered = lowered
        self._inner.lowered(lowered)

    def warn(self, warning: CompilerWarning) -> None:
        self._warnings.append(warning)
        self._inner.warn(warning)


def _moved(printout: Printout, lines: _Lines) -> Printout:
    return replace(printout, lines=tuple((row, lines[line]) for row, line in printout.lines))
