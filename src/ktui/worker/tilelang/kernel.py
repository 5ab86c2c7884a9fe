"""One kernel that a script built."""

from collections.abc import Callable, Mapping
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

    launcher: Callable[..., Any] | None = None
    """Launches it for real, unseen by checks and extensions. See `ScriptRun.make_runnable`."""
    not_run: str = ""
    inputs: list[Any] | None = None
    """Copies of the arguments of its first real launch."""
    check: dict[str, Any] | None = None
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def passed_parameters(self) -> list[dict[str, Any]]:
        """Those that a launch takes, in order."""
        return [parameter for i, parameter in enumerate(self.tiles["parameters"]) if i not in self.out_idx]

    @property
    def prints(self) -> bool:
        return "debug_print_" in self.source

    def outputs(self, args: list[Any], returned: Any) -> list[Any]:
        """The tensors that a launch wrote: those that it returned, then those that it was passed."""
        results = (
            list(returned) if isinstance(returned, list | tuple) else [returned] * (returned is not None)
        )
        written = [arg for arg, p in zip(args, self.passed_parameters, strict=False) if p["output"]]
        return [tensor for tensor in results + written if tensor is not None]
