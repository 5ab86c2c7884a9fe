"""What happens when the script calls a kernel."""

import contextlib
from typing import TYPE_CHECKING, Any

import torch

from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.limits import LimitReached
from ktui.worker.tilelang.provenance import Origin, origin_of, tag, tensors_in
from ktui.worker.tilelang.stub import made_up_outputs
from ktui.worker.tilelang.tensors import PREVIEW_ELEMENTS, STUB_ELEMENTS, StandIn, unobserved
from ktui.worker.tilelang.timing import copies

if TYPE_CHECKING:
    from ktui.worker.tilelang.run import ScriptRun

_SKIPPED_INPUTS = "Its inputs come from a kernel that could not run, so they have no real values."
_LARGE_INPUTS = (
    f"The script's tensors are too large for the CPU preview, which holds {PREVIEW_ELEMENTS:,} elements "
    "in each. Run it at a smaller size."
)


class Launches:
    def __init__(self, run: "ScriptRun") -> None:
        self._run = run
        self._count = 0
        self.skipped = False
        self.benchmarking = False
        """Inside the script's own benchmark, whose launches are neither counted nor watched."""

    def __call__(self, kernel: CapturedKernel, /, *args: Any, **kwargs: Any) -> Any:
        run = self._run
        if self.benchmarking and kernel.launcher and kernel.inputs is not None:
            return kernel.launcher(*args, **kwargs)
        self._count += 1
        if run.request.launch_limit and self._count > run.request.launch_limit:
            raise LimitReached(f"limit of {run.request.launch_limit:,} launches")
        with unobserved():
            read = [a for a, p in zip(args, kernel.passed_parameters, strict=False) if not p["output"]]
            fed_by = origin_of(tensors_in(read))
            shapes_only = any(tensor.is_meta for tensor in tensors_in(args))
            real = self._can_launch(kernel, _SKIPPED_INPUTS if fed_by.fake else _LARGE_INPUTS * shapes_only)
            returned = self._launch(kernel, args, kwargs) if real else self._skip(kernel, list(args))
            assert kernel.index is not None
            origin = Origin(
                frozenset([kernel.index]), (fed_by.kernels | fed_by.upstream) - {kernel.index}, not real
            )
            tag(tensors_in(kernel.outputs(list(args), returned)), origin)
        return returned

    def _can_launch(self, kernel: CapturedKernel, fake_inputs: str) -> bool:
        """`fake_inputs` says why they have no real values, if they have none."""
        if self._run.request.mode == "compile":
            return False
        if not fake_inputs:
            with self._run.own_time():
                self._run.make_runnable(kernel)
        elif kernel.inputs is None:
            kernel.not_run = kernel.not_run or fake_inputs
        return kernel.launcher is not None and not fake_inputs

    def _launch(self, kernel: CapturedKernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        run, first = self._run, kernel.inputs is None
        assert kernel.launcher
        if first:
            kernel.inputs, kernel.not_run = copies(args), ""
            run.context.progress(f"Running {kernel.name}")
            run.update(kernel, evidence=run.evidence(kernel))
        with contextlib.ExitStack() as stack:
            for extension in run.extensions:
                stack.enter_context(extension.launching(kernel, args))
            try:
                returned = kernel.launcher(*args, **kwargs)
                if first and run.on_device(kernel):
                    # Here, so that a fault is laid at the right kernel's door.
                    getattr(torch, run.backend(kernel).torch_device).synchronize()
            except Exception as error:
                run.failed_in[error] = kernel
                raise
        return returned

    def _skip(self, kernel: CapturedKernel, args: list[Any]) -> Any:
        self.skipped = True
        observer = self._run.observer
        if isinstance(observer, StandIn):
            if "too large" in kernel.not_run or kernel.not_run == _SKIPPED_INPUTS:
                # The script's reference would be slow too, and nothing can be checked against it.
                observer.real_elements = STUB_ELEMENTS
            return made_up_outputs(kernel, args, observer.place)
        return made_up_outputs(kernel, args, lambda _: str(next(tensors_in(args), torch.empty(0)).device))
