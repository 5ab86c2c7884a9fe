"""Runs a kernel with no device: in the simulator, or for the `cpu` target as the C that it compiles to."""

from collections.abc import Callable, Sequence
from typing import Any

from ktui.languages.tilelang.onhost.program import TileProgram
from ktui.languages.tilelang.onhost.signature import Signature
from ktui.model.kernel import TOO_LARGE_ADVICE
from ktui.worker.run.adapter.kernel import CannotRunError, Launcher, as_returned
from ktui.worker.run.tensors.snapshots import poison

FLOP_LIMIT = 2 * 1536**3
_LAUNCH_OPTIONS: dict[str | None, set[str]] = {
    "cython": {"stream", "skip_tensor_validation"},
    "nvrtc": {"stream"},
    "cutedsl": {"stream"},
}
"""The keywords that a launch takes, by execution backend. None changes what it computes."""


def require_small(flops: int) -> None:
    if flops > FLOP_LIMIT:
        raise CannotRunError(
            f"The shapes are too large for the CPU preview: {flops / 1e9:,.0f} GFLOP against a limit of "
            f"{FLOP_LIMIT / 1e9:.0f}. {TOO_LARGE_ADVICE}"
        )


def with_outputs(program: TileProgram, passed: Sequence[Any], place: Callable[[Any], str]) -> list[Any]:
    """Returns an argument for each parameter. Outputs are poisoned, so that what is never written shows."""
    outputs = [poison(tensor) for tensor in Signature(program, passed).outputs(place)]
    fresh, rest = dict(zip(program.out_idx, outputs, strict=True)), iter(passed)
    return [fresh[index] if index in fresh else next(rest) for index in range(len(program.func.params))]


def launcher(program: TileProgram, run: Callable[[list[Any]], None]) -> Launcher:
    """`run` is given an argument for each parameter."""

    def launch(*passed: Any, **options: Any) -> Any:
        if unknown := options.keys() - _LAUNCH_OPTIONS.get(program.execution_backend, set()):
            raise TypeError(f"The kernel got an unexpected keyword argument {min(unknown)!r}")
        args = with_outputs(program, passed, lambda _: "cpu")
        run(args)
        return as_returned([args[index] for index in program.out_idx])

    return launch
