"""One kernel that a script built, as the run sees it whatever its language."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from ktui.model.kernel import CompilerWarning, Extras, Failure, Fault, FaultSearch, Parameter, Timing
from ktui.model.request import TargetSpec
from ktui.model.run_events import Built, Lowered
from ktui.worker.run.adapter.backend import Backend, SourceUnit
from ktui.worker.run.adapter.choice import Choice
from ktui.worker.run.adapter.compilation import Compilation
from ktui.worker.run.adapter.inspector import Inspector
from ktui.worker.run.adapter.outline import Anatomy, HostParameter, Outline

Launcher = Callable[..., Any]
"""It takes a kernel's passed parameters in order, and returns its returned ones."""

UNLISTED = -1
"""The index of a kernel that ktui made for its own purposes, and that the user is not told of."""


class CannotRunError(Exception):
    """The kernel cannot be run here, through no fault of its own. The text says why, in whole sentences."""


class EmptyGridError(RuntimeError):
    """A launch has no blocks, and the language's launcher would refuse that on a device."""


@dataclass(frozen=True)
class Recipe:
    """The call that made a kernel, so that it can be made again with other arguments."""

    language: str
    name: str
    arguments: Mapping[str, Any]
    """Those that are not tensors."""
    make: Callable[[Mapping[str, Any]], "HostKernel"]
    """Repeats the call with some arguments replaced, and returns a kernel that is not yet lowered."""
    configs: tuple[Mapping[str, Any], ...] = ()
    """The script's own tuning space."""


@dataclass(frozen=True)
class Fingerprint:
    """Two kernels with the same text lower alike for one target, line for line."""

    text: str
    """With `compiler_state`, it holds all that the passes use, the language's files too, but no lines."""
    lines: tuple[int, ...]
    """The kernel's lines in its file, in rising order."""
    holds_places: bool = False
    """The text has the file and the line numbers after all, since what is generated has them too."""


@dataclass(frozen=True)
class SimulatedOutput:
    name: str
    values: Any
    known: Any
    """It has a boolean for each of the values, which is true if the simulator vouches for it."""


@dataclass(eq=False)
class HostKernel(ABC):
    """A language subclasses it as a dataclass, and adds its own form of the program as a field.

    The fields say what the kernel is. What has been done with it is set in `__post_init__`, and belongs to
    the run; so `dataclasses.replace` gives an unbuilt copy.
    """

    language: ClassVar[str]
    lowers_without_device: ClassVar[bool] = False
    """Whether `lower` serves for a device too. Then `build_for_device` finds the kernel lowered."""
    takes_sizes: ClassVar[bool] = False
    """Whether its scalars are mostly sizes and strides, which a reference function is not given."""
    takes_pinned_memory: ClassVar[bool] = False
    """Whether a launch on a device accepts a host's tensor that is pinned."""

    name: str
    target: TargetSpec
    outline: Outline
    returned: tuple[int, ...] = ()
    """The indices of the parameters that a launch allocates and returns."""
    recipe: Recipe | None = None

    def __post_init__(self) -> None:
        self.index = UNLISTED
        self.lowered: Lowered | None = None
        self.built: Built | None = None
        self.error: Failure | None = None
        self.raised: Exception | None = None
        """What its compiler raised, as the script would have seen it under `python`."""
        self.is_reused = False
        self.stored_for_search: Callable[[], str | None] = lambda: None
        """Once it is reused, this reads what `save_for_search` gave when it was lowered."""
        self.fits = True
        """It is false if the error is that the target cannot launch the kernel."""
        self.warnings: list[CompilerWarning] = []
        self.extras = Extras()
        self.launcher: Launcher | None = None
        """It launches for real, unseen by checks and extensions."""
        self.not_run = ""
        self.launched = False
        self.skipped_launches = 0
        self.skip_reason = ""
        self.inputs: list[Any] | None = None
        """A snapshot of the arguments of its first real launch."""
        self.skipped_inputs: list[Any] | None = None
        """The arguments of its first skipped launch. A tensor with no real values has only a shape."""
        self.no_inputs = ""
        """Why a kernel that was launched has none."""
        self.captured_args: Sequence[Any] | None = None
        """The arguments of a first launch that went into a graph, until a snapshot can be taken."""
        self.accepted: set[Hashable] = set()
        """The shapes, types and strides of the launches that have passed `check_launch`."""
        self.sizes: set[Hashable] = set()
        """The shapes of the tensors of each launch that was made."""
        self.search: FaultSearch | None = None
        """What has been found over all its launches so far."""
        self.timing: Timing | None = None
        self.choice: Choice | None = None
        """How an autotuner came to it, for the launch that is under way."""
        self.first_choice: Choice | None = None

    # What every language implements. Any exception from these becomes the kernel's error.

    @abstractmethod
    def program_text(self) -> str:
        """Returns the kernel before any pass. Two kernels with equal text and `settings` are the same."""

    @abstractmethod
    def lower(self, compilation: Compilation) -> None:
        """Runs the passes, with no device, and ends by calling `compilation.lowered`."""

    @abstractmethod
    def build(self, backend: Backend, compilation: Compilation) -> None:
        """Compiles the lowered kernel, with no device, and calls `compilation.built`."""

    @abstractmethod
    def build_for_device(self, backend: Backend, compilation: Compilation) -> Launcher:
        """Does the work of both `lower` and `build`, and loads the result on the current device."""

    # What a language may implement.

    def settings(self) -> list[Any]:
        """Returns, as JSON values, whatever changes the binary and is not in the text."""
        return []

    def fingerprint(self) -> Fingerprint | None:
        """With one, `lowered` may come from an earlier run, with no call of `lower`. In doubt, give none."""
        return None

    def compiler_state(self) -> str | None:
        """Sums up what the script has done to the compiler so far. `None` rules out reuse, and waiting."""
        return ""

    def save_for_search(self) -> str | None:
        """Returns what a preview or a search for faults would otherwise lower a reused kernel again for."""
        return None

    def warnings_before_lowering(self) -> list[CompilerWarning]:
        """Returns, once, those that the language gave while the script made the kernel."""
        return []

    def source_unit(self) -> SourceUnit | None:
        """Returns what `build` will give its backend, so that it can be compiled beside other kernels'."""
        return None

    def own_backend(self, vendors: Backend) -> Backend:
        """Returns what compiles its source. A language may bring a compiler of its own."""
        return vendors

    def explain(self, error: Exception, failure: Failure, own_files: Collection[str]) -> Failure:
        """May give an error of its compiler a better message, or a line in one of the user's files."""
        return failure

    def tuner_passes_over(self, error: Exception) -> bool:
        """Returns whether its autotuner goes on to the next config when making or building one raises so."""
        return True

    def own_source(self) -> SourceUnit:
        """Returns, with no lowering, the text and the options that the script itself gives the compiler."""
        return SourceUnit("")

    def is_same_program(self, other: "HostKernel") -> bool:
        return self.program_text() == other.program_text()

    def preview(self, progress: Callable[[], None]) -> Launcher:
        """Returns a launcher for the CPU, or raises `CannotRunError`. Slow work calls `progress` first.

        The launcher may raise it too, if it has changed no tensor. It gives its faults to `note_search`.
        """
        raise CannotRunError("Its language has no CPU preview.")

    def search_for_faults(self, args: Sequence[Any], place: Callable[[Any], str]) -> None:
        """Searches a launch that is not previewed whole, changes no tensor, and calls `note_search`.

        The tensors are on the CPU or have only a shape. `place` says which of the two an output is to be.
        """

    def inspector(self, args: Sequence[Any], place: Callable[[Any], str]) -> Inspector:
        """Takes what `search_for_faults` does."""
        raise CannotRunError("Its language has no simulator.")

    def simulated_outputs(self, args: Sequence[Any], place: Callable[[Any], str]) -> list[SimulatedOutput]:
        """Returns what a few blocks write, in the order of `output_indices`. It may change the tensors."""
        raise CannotRunError("Its language has no simulator.")

    def with_features_toggled(self) -> Mapping[str, "HostKernel"]:
        """Returns unbuilt copies, each with one setting of the compiler changed, by that change."""
        return {}

    def check_launch(self, args: Sequence[Any]) -> None:
        """Raises what a device would, for a launch that does not reach one."""

    def new_outputs(self, args: Sequence[Any], place: Callable[[Any], str]) -> list[Any]:
        """Returns zeros for each of `returned`. `place` is given a tensor's shape, and names its device."""
        return []

    def taking_outputs(self) -> "HostKernel":
        """Returns an unbuilt copy that is passed all its outputs, and allocates none."""
        return dataclasses.replace(self, returned=())

    def exportable(self) -> "HostKernel | None":
        """Returns an unbuilt copy that has `export`. Without one, a sweep builds where it runs."""
        return None

    def export(self, path: str) -> None:
        """Saves what `build_for_device` made, for `load` in another process."""
        raise NotImplementedError

    def load(self, path: str) -> Launcher:
        raise NotImplementedError

    def anatomy(self) -> Anatomy:
        return Anatomy()

    def without_pipelining(self) -> "HostKernel | None":
        """Returns an unbuilt copy with plain loops, or `None` if no loop is pipelined."""
        return None

    def index_limits(self) -> Mapping[str, int]:
        """Returns, by name, a safe bound for each parameter whose values reach an index."""
        return {}

    def torch_dtype(self, parameter: Parameter) -> Any:
        return getattr(torch, parameter.dtype)

    @property
    def is_eager(self) -> bool:
        """Whether its recipe can take its sizes from tensors."""
        return False

    @property
    def schedule_only(self) -> Collection[str]:
        """The names in a config that change how it is scheduled, and nothing that its program computes."""
        return ()

    @property
    def doubts(self) -> Sequence[str]:
        """Why a check that has passed may not show that it is right. Each makes the verdict partial."""
        return ()

    @property
    def writes_elsewhere(self) -> bool:
        """Whether it stores to memory that is none of its arguments, as through a table of pointers."""
        return self.outline.writes_elsewhere

    @property
    def prints(self) -> bool:
        """Whether every launch prints, which makes timing it pointless."""
        return False

    @property
    def is_instrumented(self) -> bool:
        """Whether it has prints or assertions, which cost time."""
        return self.prints

    @property
    def may_print(self) -> bool:
        return self.is_instrumented or "printf(" in self.source

    # What the run derives.

    @property
    def is_listed(self) -> bool:
        return self.index != UNLISTED

    @property
    def is_dropped_by_tuner(self) -> bool:
        """Whether its error is one that an autotuner takes for the config's, and does not raise."""
        return not self.fits or (self.raised is not None and self.tuner_passes_over(self.raised))

    @property
    def untimed_configs(self) -> int:
        """How many its autotuner has that have never been timed against it."""
        choice = self.first_choice
        return len(choice.others) if choice and choice.pick.basis != "kept" else 0

    @property
    def source(self) -> str:
        return self.lowered.source.text if self.lowered else ""

    @property
    def source_lines(self) -> dict[int, int]:
        """The line of the script that the compiler recorded for a row of `source`."""
        return dict(self.lowered.source.lines) if self.lowered else {}

    @property
    def parameters(self) -> tuple[HostParameter, ...]:
        return self.outline.parameters

    @property
    def passed_parameters(self) -> list[HostParameter]:
        """Those that a launch takes, in order."""
        return [parameter for index, parameter in enumerate(self.parameters) if index not in self.returned]

    @property
    def function(self) -> Hashable:
        """It is equal for the kernels that one function of the script builds."""
        return self.outline.file, self.outline.line or self.name

    @property
    def updated(self) -> list[bool]:
        """Which of the passed parameters it both reads and writes."""
        return [parameter.output and parameter.read for parameter in self.passed_parameters]

    @property
    def output_indices(self) -> list[int]:
        """The parameters that a launch returns, then those that it is passed and writes."""
        written = (index for index, parameter in enumerate(self.parameters) if parameter.output)
        return [*self.returned, *(index for index in written if index not in self.returned)]

    def named_outputs(self, args: Sequence[Any], returned: Any) -> list[tuple[str, Any]]:
        """Returns the tensors that a launch wrote, in the order of `output_indices`."""
        results = list(returned) if isinstance(returned, list | tuple) else [returned]
        parameters = [self.parameters[index] for index in self.returned]
        pairs = [*zip(parameters, results, strict=False), *zip(self.passed_parameters, args, strict=False)]
        return [(one.name, tensor) for one, tensor in pairs if one.output and hasattr(tensor, "shape")]

    def outputs(self, args: Sequence[Any], returned: Any) -> list[Any]:
        return [tensor for _, tensor in self.named_outputs(args, returned)]

    def note_search(self, found: FaultSearch) -> None:
        """Of the faults of one kind in one buffer, the first is kept."""
        known = self.search or FaultSearch()

        def joined(earlier: tuple[Fault, ...], later: tuple[Fault, ...]) -> tuple[Fault, ...]:
            seen = {(fault.id, fault.buffer) for fault in earlier}
            return (*earlier, *(fault for fault in later if (fault.id, fault.buffer) not in seen))

        self.search = FaultSearch(
            joined(known.faults, found.faults),
            joined(known.suspected, found.suspected),
            tuple(dict.fromkeys((*known.gaps, *found.gaps))),
        )

    def mark_only_read(self, names: set[str]) -> None:
        """Notes that the kernel leaves these parameters alone, unless it is known to store to them."""
        parameters = tuple(
            dataclasses.replace(one, output=False) if one.name in names and not one.stored else one
            for one in self.parameters
        )
        self.outline = dataclasses.replace(self.outline, parameters=parameters)

    def variant(self, changes: Mapping[str, Any]) -> "HostKernel":
        """Returns the kernel with other jit arguments, not yet lowered. The script's code may raise."""
        if self.recipe is None:
            raise ValueError(
                f"{self.name} does not come from a jit function, so it has no arguments to change"
            )
        made = self.recipe.make(changes)
        made.target = self.target
        made.mark_only_read({one.name for one in self.parameters if not one.output})
        return made


def as_returned(outputs: list[Any]) -> Any:
    """Returns a launch's outputs in the form that a `Launcher` does."""
    return outputs[0] if len(outputs) == 1 else outputs or None


def plain(value: Any) -> Any:
    """Returns a jit argument or a setting as JSON can hold it."""
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(getattr(key, "value", key)): plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else str(value)[:200]
