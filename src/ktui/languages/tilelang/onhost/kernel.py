"""A TileLang kernel, behind the interface that the run knows."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tilelang
from tilelang import tvm

from ktui.languages.tilelang.onhost import (
    anatomy,
    backports,
    c_route,
    compiler_warnings,
    compilers,
    features,
    indices,
    lowering,
    preview,
    tiles,
)
from ktui.languages.tilelang.onhost.fingerprint import fingerprint
from ktui.languages.tilelang.onhost.host_stub import share_stub
from ktui.languages.tilelang.onhost.library_state import LIBRARY
from ktui.languages.tilelang.onhost.program import TileProgram
from ktui.languages.tilelang.onhost.runtimes import LOOP_CONFLICT
from ktui.languages.tilelang.onhost.saved_module import load_module, save_module
from ktui.languages.tilelang.onhost.signature import Signature
from ktui.languages.tilelang.onhost.simulator import stages
from ktui.languages.tilelang.onhost.simulator.inspector import LaunchInspector, refusing
from ktui.languages.tilelang.onhost.simulator.ir import UnmodelledError
from ktui.languages.tilelang.onhost.simulator.simulation import Simulation
from ktui.languages.tilelang.onhost.tracing import PassTracer
from ktui.model.kernel import CompilerWarning, Failure, Parameter
from ktui.model.request import TargetSpec
from ktui.worker.run.adapter.backend import Backend, SourceUnit
from ktui.worker.run.adapter.compilation import Compilation
from ktui.worker.run.adapter.inspector import Inspector
from ktui.worker.run.adapter.kernel import (
    CannotRunError,
    EmptyGridError,
    Fingerprint,
    HostKernel,
    Launcher,
    Recipe,
    SimulatedOutput,
    plain,
)
from ktui.worker.run.adapter.outline import Anatomy
from ktui.worker.run.tensors.snapshots import is_unwritten


@dataclass(eq=False, kw_only=True)
class TileLangKernel(HostKernel):
    language = "tilelang"

    program: TileProgram
    stub_folder: str
    """Where the launch stubs are kept."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.compiled: Any = None
        """TileLang's own kernel object, once it is built for a device."""
        self.script_object: Any = None
        """The kernel object that the script was given."""
        self._history: list[stages.AfterPass] = []
        callback = f"tilelang_callback_{self.target.runtime}_postproc"
        self._may_be_rewritten = tvm.ffi.get_global_func(callback, allow_missing=True) is not None
        self._was_simulated = False

    @classmethod
    def of(
        cls, program: TileProgram, target: TargetSpec, recipe: Recipe | None, stub_folder: str
    ) -> "TileLangKernel":
        name = recipe.name if recipe else str(program.func.attrs["global_symbol"])
        outline = tiles.outline(program, target.runtime)
        return cls(name, target, outline, program.out_idx, recipe, program=program, stub_folder=stub_folder)

    def program_text(self) -> str:
        return self.program.text

    def settings(self) -> list[Any]:
        return [plain(self.program.pass_configs), list(self.program.compile_flags)]

    def fingerprint(self) -> Fingerprint | None:
        return fingerprint(self.program)

    def compiler_state(self) -> str | None:
        return LIBRARY.describe()

    def save_for_search(self) -> str | None:
        with contextlib.suppress(Exception):
            if self._history and (found := self.fingerprint()):
                return save_module(self._history[-1], self.outline.file, found.lines)
        return None

    def warnings_before_lowering(self) -> list[CompilerWarning]:
        return compiler_warnings.LOGGED.take(self.outline.file)

    def explain(self, error: Exception, failure: Failure, own_files: Collection[str]) -> Failure:
        """A conflict in a loop can be drawn only with the indices that the loop uses."""
        if LOOP_CONFLICT not in failure.message:
            return failure
        return dataclasses.replace(failure, detail=f"{failure.detail}\nIts input IR:\n{self.program_text()}")

    def source_unit(self) -> SourceUnit | None:
        return compilers.source_unit(self.source, self.program, self.target)

    def own_source(self) -> SourceUnit:
        return compilers.own_source(self.program)

    def is_same_program(self, other: HostKernel) -> bool:
        """Execution backends differ in the arguments that they take, so each gets a kernel of its own."""
        return (
            isinstance(other, TileLangKernel)
            and self.program.execution_backend == other.program.execution_backend
            and tvm.ir.structural_equal(self.program.func, other.program.func)
        )

    def lower(self, compilation: Compilation) -> None:
        with self._tracing(compilation) as tracer:
            lowering.lower(self.program, self.target, tracer)

    def build(self, backend: Backend, compilation: Compilation) -> None:
        with self._tracing(compilation):
            compilers.build_source(self.source, self.program, self.target, backend, compilation)

    def build_for_device(self, backend: Backend, compilation: Compilation) -> Launcher:
        with (
            self._tracing(compilation) as tracer,
            compilers.building_with(self.program, self.target, backend, compilation, tracer.catch_up),
        ):
            self.compiled = lowering.compile_for_device(self.name, self.program, self.target, tracer)
        share_stub(self.compiled.adapter, self.stub_folder)
        launcher: Launcher = self.compiled.adapter.func
        return launcher

    def preview(self, progress: Callable[[], None]) -> Launcher:
        preview.require_small(self.outline.flops or 0)
        if self.target.runtime == "c":
            progress()
            return preview.launcher(self.program, self._through_c())
        with refusing():
            self.simulation.prepare(searches=self.is_listed)
        return preview.launcher(self.program, self._simulate)

    @refusing()
    def _simulate(self, args: list[Any]) -> None:
        passed = [arg for at, arg in enumerate(args) if at not in self.program.out_idx]
        Signature(self.program, passed).check_assumptions()
        self._was_simulated = True
        fresh = {*self.program.out_idx, *(at for at in self.output_indices if is_unwritten(args[at]))}
        self.note_search(self.simulation.run(args, fresh, searches=self.is_listed))

    def _through_c(self) -> Callable[[list[Any]], None]:
        try:
            compiled = c_route.compile_to_c(self.program, self.output_indices)
        except Exception as error:
            raise CannotRunError(f"The C backend cannot run this kernel. {c_route.explain(error)}") from error

        def run(args: list[Any]) -> None:
            if self.is_listed and self.search is None:
                self.note_search(self.simulation.search(args, self.program.out_idx))
            compiled(args)

        return run

    def search_for_faults(self, args: Sequence[Any], place: Callable[[Any], str]) -> None:
        every = preview.with_outputs(self.program, args, place)
        self.note_search(self.simulation.search(every, self.program.out_idx))

    def inspector(self, args: Sequence[Any], place: Callable[[Any], str]) -> Inspector:
        every = preview.with_outputs(self.program, args, place)
        arguments = self.simulation.arguments(every, self.program.out_idx)
        return LaunchInspector(self.simulation, arguments, self._lowering_history, self.outline.file)

    @refusing()
    def simulated_outputs(self, args: Sequence[Any], place: Callable[[Any], str]) -> list[SimulatedOutput]:
        every = preview.with_outputs(self.program, args, place)
        arguments = self.simulation.arguments(every, self.program.out_idx)
        is_small = (self.outline.flops or 0) <= preview.FLOP_LIMIT
        written = self.simulation.sample(arguments, may_run_whole=is_small)
        return [
            SimulatedOutput(self.parameters[at].name, every[at], arguments.elements_among(at, written))
            for at in self.output_indices
            if at in arguments.pointers
        ]

    def with_features_toggled(self) -> Mapping[str, HostKernel]:
        return {
            change: dataclasses.replace(self, program=program)
            for change, program in features.toggled(self.program, self.target.runtime)
        }

    @functools.cached_property
    def simulation(self) -> Simulation:
        if backports.IS_NEEDED:
            raise CannotRunError(
                f"The simulator does not model the kernels of TileLang {tilelang.__version__}."
            )
        return stages.simulation_of(self.program, self.target, self.outline, self._last_module)

    def _last_module(self) -> stages.AfterPass:
        # Whatever is wrong with a stored one, lowering again is right.
        with contextlib.suppress(Exception):
            if not self._history and (text := self.stored_for_search()) and (found := self.fingerprint()):
                return load_module(text, self.outline.file, found.lines)
        return self._lowering_history()[-1]

    def _lowering_history(self) -> list[stages.AfterPass]:
        if not self._history:
            # Its own errors are the build's to report.
            with contextlib.suppress(Exception):
                self.lower(Compilation())
        if not self._history:
            raise UnmodelledError("a kernel that does not lower")
        return self._history

    def check_launch(self, args: Sequence[Any]) -> None:
        signature = Signature(self.program, args)
        signature.check(self.name)
        for grid in signature.grids():
            if refusal := self.target.limits.refusal({}, grid=grid):
                raise RuntimeError(refusal)
        for grid in signature.grids(only_certain=True) if self.target.runtime == "cuda" else ():
            if 0 in grid:
                sides = " × ".join(map(str, grid))
                raise EmptyGridError(
                    f"The grid of {self.name} is {sides}, and a launch needs a block or more."
                )

    def new_outputs(self, args: Sequence[Any], place: Callable[[Any], str]) -> list[Any]:
        return Signature(self.program, args).outputs(place)

    def taking_outputs(self) -> HostKernel:
        return dataclasses.replace(self, returned=(), program=self.program.taking_outputs())

    def exportable(self) -> HostKernel:
        return self._with(execution_backend="tvm_ffi")

    def export(self, path: str) -> None:
        self.compiled.adapter.get_exportable_executable().export_library(path)

    def load(self, path: str) -> Launcher:
        launcher: Launcher = tvm.runtime.load_module(path)
        return launcher

    def anatomy(self) -> Anatomy:
        return anatomy.read_anatomy(self.program.func)

    def without_pipelining(self) -> HostKernel | None:
        if (func := anatomy.without_pipelining(self.program.func)) is None:
            return None
        return self._with(
            func=func, pass_configs={**self.program.pass_configs, "tl.disable_warp_specialized": True}
        )

    def index_limits(self) -> Mapping[str, int]:
        return indices.index_limits(self.program.func, self.parameters)

    def torch_dtype(self, parameter: Parameter) -> Any:
        return tilelang.language.dtype(parameter.dtype).as_torch()

    @property
    def is_eager(self) -> bool:
        return self.recipe is not None and self.recipe.name == str(self.program.func.attrs["global_symbol"])

    @property
    def doubts(self) -> Sequence[str]:
        doubts = []
        if self.writes_elsewhere:
            doubts.append("it also writes through a pointer, which ktui cannot follow")
        if self._may_be_rewritten and self._was_simulated:
            doubts.append("a postproc callback may rewrite its source, and the simulator runs its IR")
        return doubts

    @property
    def prints(self) -> bool:
        return "debug_print_" in self.source

    @property
    def is_instrumented(self) -> bool:
        return self.prints or "device_assert" in self.source

    def _with(self, **changes: Any) -> HostKernel:
        return dataclasses.replace(self, program=dataclasses.replace(self.program, **changes))

    @contextlib.contextmanager
    def _tracing(self, compilation: Compilation) -> Iterator[PassTracer]:
        tracer = stages.KeepingTracer(compilation, self.outline, self._history)
        with compiler_warnings.reported(tracer):
            yield tracer
