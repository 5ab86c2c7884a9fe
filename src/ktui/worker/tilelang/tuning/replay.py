"""Keeps a checked launch, so that other builds of the kernel can run on the same inputs."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from ktui.worker.mismatch import Errors
from ktui.worker.tilelang.extension import Comparison, Extension
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.patching import replaced
from ktui.worker.tilelang.run import ScriptRun
from ktui.worker.tilelang.stub import made_up_outputs
from ktui.worker.tilelang.timing import copies

_WATCHED_LAUNCHES = 8
_INTEGER_POISON = 0x55


@dataclass(frozen=True)
class Expectation:
    tensor: Any
    rtol: float
    atol: float
    tolerated: int = 0
    """Mismatches that the script's check lets pass."""

    def errors(self, actual: Any) -> Errors:
        return Errors(actual, self.tensor, self.rtol, self.atol)


@dataclass
class Launch:
    kernel: CapturedKernel
    inputs: list[Any]
    """Its arguments as they were before it ran."""
    originals: Sequence[Any] = ()
    """The script's own argument objects."""
    outputs: dict[int, Any] = field(default_factory=dict)
    """By parameter, like `expected`."""
    expected: dict[int, Expectation] = field(default_factory=dict)

    @property
    def device(self) -> Any:
        tensors = (arg for arg in (*self.inputs, *self.outputs.values()) if isinstance(arg, torch.Tensor))
        return next(tensors, torch.empty(0)).device

    @property
    def sizes(self) -> set[int]:
        return {size for arg in self.inputs if isinstance(arg, torch.Tensor) for size in arg.shape}

    def arguments(self, kernel: CapturedKernel, poison: float = torch.nan) -> list[Any]:
        """One per parameter. Outputs are poisoned, or what a right kernel left there would hide a gap."""
        passed = iter(copies(self.inputs))
        made = made_up_outputs(kernel, self.inputs, lambda _: str(self.device))
        fresh = dict(zip(kernel.out_idx, made if isinstance(made, list) else [made], strict=False))
        args = [fresh[i] if i in fresh else next(passed) for i in range(len(kernel.func.params))]
        for index, arg in enumerate(args):
            expectation = self.expected.get(index)
            if index in fresh or (expectation and not expectation.errors(arg).wrong.any()):
                arg.fill_(poison if arg.is_floating_point() else _INTEGER_POISON)
        return args


def output_parameters(kernel: CapturedKernel) -> list[int]:
    """In the order of `CapturedKernel.outputs`."""
    written = (i for i, parameter in enumerate(kernel.tiles["parameters"]) if parameter["output"])
    return [*kernel.out_idx, *(index for index in written if index not in kernel.out_idx)]


def taking_outputs(kernel: CapturedKernel) -> CapturedKernel:
    """An unbuilt copy that is passed its outputs instead of allocating them."""
    func = kernel.func
    if func.attrs and "tilelang_out_idx" in func.attrs:
        func = func.without_attr("tilelang_out_idx")
    reset: dict[str, Any] = {"index": None, "launcher": None, "binary": None, "error": None, "not_run": ""}
    return dataclasses.replace(kernel, func=func, out_idx=[], extras={}, **reset)


def runnable(run: ScriptRun, kernel: CapturedKernel) -> CapturedKernel:
    """Raises `ValueError` with the reason why it cannot run."""
    built = taking_outputs(kernel)
    run.make_runnable(built)
    if built.launcher is None:
        raise ValueError(built.error["message"] if built.error else built.not_run)
    return built


def synchronize(device: Any) -> None:
    if device.type != "cpu":
        getattr(torch, device.type).synchronize()


class Recorder(Extension):
    """Ties each check to the launch and the output that it tests."""

    def __init__(self, run: ScriptRun) -> None:
        super().__init__(run)
        self._launches: dict[CapturedKernel, list[Launch]] = {}
        self._counts: dict[CapturedKernel, int] = {}

    @contextmanager
    def launching(self, kernel: CapturedKernel, args: Sequence[Any]) -> Iterator[None]:
        launches = self._launches.setdefault(kernel, [])
        count = self._counts[kernel] = self._counts.get(kernel, 0) + 1
        launcher: Callable[..., Any] | None = kernel.launcher
        if count > _WATCHED_LAUNCHES or launcher is None or kernel.inputs is None:
            yield
            return
        launch = Launch(kernel, copies(args) if launches else kernel.inputs, args)

        def record(*passed: Any, **options: Any) -> Any:
            returned = launcher(*passed, **options)
            outputs = kernel.outputs(list(passed), returned)
            launch.outputs = dict(zip(output_parameters(kernel), outputs, strict=False))
            return returned

        launches[:] = [*(kept for i, kept in enumerate(launches) if i == 0 or kept.expected), launch]
        with replaced(kernel, "launcher", record):
            yield

    def match(self, kernel: CapturedKernel, comparison: Comparison) -> tuple[Launch, int] | None:
        """Notes what an output should hold. `None` if the script reworked the output before checking it."""
        actual, launches = comparison.actual, self._launches.get(kernel, [])
        if actual.numel() != comparison.expected.numel():
            return None
        candidates = [(launch, index) for launch in reversed(launches) for index in launch.outputs]
        found = next((pair for pair in candidates if _same_values(pair[0].outputs[pair[1]], actual)), None)
        if found is None and launches and self.run.request.reference:
            # The reference is checked on a launch of its own, with the first one's inputs.
            alike = (i for i, output in launches[0].outputs.items() if output.shape == actual.shape)
            found = next(((launches[0], i) for i in alike if i not in launches[0].expected), None)
        if found:
            launch, index = found
            expected = comparison.expected.detach().to(launch.device).reshape(launch.outputs[index].shape)
            tolerated = (kernel.check or {}).get("mismatches", 0) if comparison.passed else 0
            launch.expected[index] = Expectation(expected, comparison.rtol, comparison.atol, tolerated)
        return found

    def checked(self, kernel: CapturedKernel, comparison: Comparison) -> None:
        self.match(kernel, comparison)

    def subject(self, kernel: CapturedKernel) -> Launch | None:
        """The launch that was checked, or else the first."""
        launches = self._launches.get(kernel, [])
        return next((launch for launch in launches if launch.expected), launches[0] if launches else None)


def _same_values(output: Any, actual: Any) -> bool:
    if output.numel() != actual.numel():
        return False
    if output.data_ptr() == actual.data_ptr() and output.is_contiguous() and actual.is_contiguous():
        return True
    converted = output.to(actual.device, actual.dtype).reshape(actual.shape)
    return not Errors(actual, converted, 0.0, 0.0).wrong.any()
