"""One kernel that a script built."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ktui.worker.tilelang.request import TargetSpec


@dataclass(frozen=True)
class Recipe:
    """The call that made a kernel, so that it can be made again with other arguments."""

    name: str
    arguments: Mapping[str, Any]
    """Its non-tensor arguments."""
    make: Callable[[Mapping[str, Any]], Any]
    """Repeats the call with some arguments replaced; an eager function's tensors may be too."""
    configs: tuple[Mapping[str, Any], ...] = ()
    """The script's own tuning space."""


@dataclass(eq=False)
class CapturedKernel:
    index: int | None
    """`None` for a variant, which the caller is not told of."""
    name: str
    func: Any
    """The PrimFunc."""
    out_idx: list[int]
    """The parameters that a launch allocates and returns."""
    target: TargetSpec
    pass_configs: dict[str, Any]
    compile_flags: list[str]
    execution_backend: str | None = None
    recipe: Recipe | None = None
    tiles: dict[str, Any] = field(default_factory=dict)
    """What `tiles.describe` found."""

    source: str = ""
    source_lines: dict[int, int] = field(default_factory=dict)
    """The Python line that TileLang recorded for a row of `source`."""
    usage: dict[str, Any] = field(default_factory=dict)
    """Symbols, threads, grid, and bytes by memory scope, from the lowered IR."""
    binary: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    fits: bool = True
    """False if its error is that the target cannot launch it."""
    warnings: list[dict[str, Any]] = field(default_factory=list)

    launcher: Callable[..., Any] | None = None
    """Launches it for real, unseen by checks and extensions. See `ScriptRun.make_runnable`."""
    not_run: str = ""
    launched: bool = False
    skipped_launches: int = 0
    skip_reason: str = ""
    inputs: list[Any] | None = None
    """A snapshot of the arguments of its first real launch."""
    no_inputs: str = ""
    """Why a kernel that was launched has none."""
    captured_args: Sequence[Any] | None = None
    """The arguments of a first launch that went into a graph, until a snapshot can be taken."""
    accepted: set[Hashable] = field(default_factory=set)
    """The shapes, types and strides of the launches that have been checked against its signature."""
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def passed_parameters(self) -> list[dict[str, Any]]:
        """Those that a launch takes, in order."""
        return [parameter for i, parameter in enumerate(self.tiles["parameters"]) if i not in self.out_idx]

    @property
    def prints(self) -> bool:
        return "debug_print_" in self.source

    @property
    def function(self) -> Hashable:
        """Equal for the kernels that one function of the script builds."""
        return self.tiles["file"], self.tiles["line"] or self.name

    @property
    def updated(self) -> list[bool]:
        """Which of the passed parameters it both reads and writes."""
        return [parameter["output"] and parameter["read"] for parameter in self.passed_parameters]

    @property
    def output_indices(self) -> list[int]:
        """The parameters that a launch returns, then those that it is passed and writes."""
        written = (index for index, parameter in enumerate(self.tiles["parameters"]) if parameter["output"])
        return [*self.out_idx, *(index for index in written if index not in self.out_idx)]

    def named_outputs(self, args: Sequence[Any], returned: Any) -> list[tuple[str, Any]]:
        """The tensors that a launch wrote, in the order of `output_indices`."""
        results = list(returned) if isinstance(returned, list | tuple) else [returned]
        parameters = [self.tiles["parameters"][index] for index in self.out_idx]
        pairs = [*zip(parameters, results, strict=False), *zip(self.passed_parameters, args, strict=False)]
        return [(one["name"], tensor) for one, tensor in pairs if one["output"] and hasattr(tensor, "shape")]

    def outputs(self, args: Sequence[Any], returned: Any) -> list[Any]:
        return [tensor for _, tensor in self.named_outputs(args, returned)]
