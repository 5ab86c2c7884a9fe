"""What happens when the script calls a kernel."""

import contextlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch

from ktui.model.kernel import TOO_LARGE_ADVICE
from ktui.model.run_events import KernelLaunched
from ktui.worker.run.adapter.kernel import CannotRunError, EmptyGridError, HostKernel, as_returned
from ktui.worker.run.adapter.outline import HostParameter
from ktui.worker.run.building import Builds
from ktui.worker.run.correctness.fault_search import note_skipped_launch
from ktui.worker.run.device import placement, timing
from ktui.worker.run.device.stand_in import PREVIEW_ELEMENTS, StandIn
from ktui.worker.run.provenance.observer import unobserved, with_room
from ktui.worker.run.provenance.origins import (
    MadeUp,
    Origin,
    Output,
    Source,
    origin_of,
    record_write,
    tensors_in,
)
from ktui.worker.run.state import RunState
from ktui.worker.run.tensors.comparing import holds_the_same
from ktui.worker.run.tensors.snapshots import is_borrowed, snapshot

_NO_REAL_INPUTS: dict[MadeUp, str] = {
    "skipped launch": "Its inputs come from a kernel that could not run, so they have no real values.",
    "too large": (
        f"Its tensors are too large for the CPU preview, which holds {PREVIEW_ELEMENTS:,} elements in each "
        f"and multiplies only small ones. {TOO_LARGE_ADVICE}"
    ),
}
_TOO_LARGE_TO_COPY = "It updates an argument in place, and the device has no room for a copy of that."
_FIRST_LAUNCH_SECONDS = 2.0


class Launches:
    def __init__(self, run: RunState, builds: Builds) -> None:
        self._run = run
        self._builds = builds
        self.skipped = False
        self.unfinished: HostKernel | None = None
        """The first kernel whose first launch outlasted the wait for it."""
        self._repeating = False
        """After the first round of the script's own benchmark, launches are neither counted nor watched."""

    def __call__(self, kernel: HostKernel, /, *args: Any, **kwargs: Any) -> Any:
        run = self._run
        if self._repeating and kernel.launcher:
            return kernel.launcher(*args, **kwargs)
        run.tally.launches += 1
        run.tally.kernels[kernel] = None
        # On a device launches are cheap, and scripts time their kernels in loops of thousands.
        if run.request.mode != "device" and run.tally.launches > (run.request.launch_limit or math.inf):
            run.stop(f"by the limit of {run.request.launch_limit:,} launches")
        with unobserved():
            try:
                return self._launch_or_skip(kernel, args, kwargs)
            except Exception as error:
                run.failed_in[error] = kernel
                raise

    def benchmark(
        self, original: Callable[..., Any], fn: Callable[[], Any], *args: Any, **kwargs: Any
    ) -> Any:
        """Wraps a language's benchmark function, whose times would otherwise hold ktui's own work."""
        rounds = 0

        def one_round() -> Any:
            nonlocal rounds
            rounds += 1
            if rounds == 1:
                return fn()
            self._repeating = True
            try:
                with unobserved():
                    return fn()
            finally:
                self._repeating = False

        return original(one_round, *args, **kwargs)

    def replay_without_device(self) -> None:
        """The captured launches ran once as they were captured, and their outputs would now be stale."""
        if self._run.request.mode == "preview":
            self._run.stop("at the replay of a graph, which the CPU preview cannot run")

    def keep_inputs(self, kernel: HostKernel, args: Sequence[Any]) -> None:
        kernel.inputs = snapshot(args, kernel.updated)
        kernel.no_inputs = "" if kernel.inputs is not None else _TOO_LARGE_TO_COPY
        kernel.captured_args = None

    def _launch_or_skip(self, kernel: HostKernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        run, parameters = self._run, kernel.passed_parameters
        if not run.on_device(kernel):
            self._refuse_as_a_device_would(kernel, args)
        fed = origin_of([arg for arg, one in zip(args, parameters, strict=False) if one.read])
        lacks_values = any(getattr(arg, "is_meta", False) for arg in args)
        made_up = fed.made_up or ("too large" if lacks_values else "")
        if run.request.mode != "compile" and not made_up and kernel.launcher is None:
            with run.own_time():
                self._builds.make_runnable(kernel)
        is_real = run.request.mode != "compile" and not made_up and kernel.launcher is not None
        was_launched, problem = kernel.launched, problem_of(args)
        if is_real and run.request.reference and not run.is_capturing():
            run.varied_inputs.note(kernel, args, problem)
        try:
            returned = self._launch(kernel, args, kwargs) if is_real else self._skip(kernel, args, made_up)
        except CannotRunError as reason:
            # A preview may meet what it cannot run only once it has the launch's values.
            kernel.launched, kernel.not_run, is_real = was_launched, str(reason), False
            if not was_launched:
                kernel.launcher = None
            returned = self._skip(kernel, args, made_up)
        if kernel.is_listed:
            for name, tensor in kernel.named_outputs(args, returned):
                output = Output(kernel.index, name, kernel.function, problem, fed.outputs)
                record_write(tensor, Origin(frozenset([Source(output)]), "" if is_real else "skipped launch"))
            for name in _outputs_by_address(kernel, args):
                run.judge.ledger.left_out(kernel.index, f"{name} was given as an address, and not followed")
        if isinstance(run.observer, StandIn):
            placement.put_on_device(returned)
            if any(map(placement.was_sent, tensors_in(args))):
                placement.note_sent(returned)
        return returned

    def _note_stale_outputs(self, kernel: HostKernel, args: tuple[Any, ...]) -> None:
        """Where a buffer holds the right answer already, a kernel that writes nothing would pass."""
        run, ledger = self._run, self._run.judge.ledger
        copied = {parameter.name: before for parameter, before, _ in _copied_outputs(kernel, args)}
        for arg, parameter in zip(args, kernel.passed_parameters, strict=False):
            if not kernel.is_listed or not parameter.output or parameter.read:
                continue
            checked = filter(ledger.has_passed, origin_of(arg).outputs)
            held = [f"the checked output of {run.kernel_name(earlier.kernel)}" for earlier in checked]
            if not held and parameter.name in copied and holds_the_same(copied[parameter.name], arg):
                held = ["its result"]
            for what in held:
                risk = "so an element that is never written would pass"
                ledger.left_out(kernel.index, f"{parameter.name} already held {what}, {risk}")

    def _refuse_as_a_device_would(self, kernel: HostKernel, args: tuple[Any, ...]) -> None:
        stand_in = self._run.observer
        if isinstance(stand_in, StandIn) and kernel.target.backend.torch_device == "cuda":
            for parameter, arg in zip(kernel.passed_parameters, args, strict=False):
                is_on_host = torch.is_tensor(arg) and arg.numel() and stand_in.is_on_host(arg)
                if is_on_host and not (kernel.takes_pinned_memory and placement.is_pinned(arg)):
                    raise RuntimeError(f"kernel {kernel.name} input {parameter.name} is not on the device")
        shapes = problem_of(args), tuple((arg.dtype, arg.stride()) for arg in args if torch.is_tensor(arg))
        if shapes in kernel.accepted or kernel.error:
            return
        try:
            kernel.check_launch(args)
        except EmptyGridError:
            # A count that comes of a stubbed launch is zero, and so is a size that is taken from it.
            if not self._run.has_made_up_values:
                raise
        else:
            kernel.accepted.add(shapes)

    def _launch(self, kernel: HostKernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        run, first = self._run, not kernel.launched
        kernel.launched = True
        kernel.sizes.add(tuple(arg.shape for arg in args if torch.is_tensor(arg)))
        if first:
            run.context.progress(f"Running {kernel.name}")
            run.report(KernelLaunched(kernel.index, run.evidence(kernel)))

        def launch() -> Any:
            assert kernel.launcher
            return kernel.launcher(*args, **kwargs)

        if run.is_capturing():
            # Nothing runs yet, and any work of ktui's would become part of the graph.
            if first:
                kernel.captured_args = args
            return launch()
        if first or kernel.captured_args is not None:
            self.keep_inputs(kernel, args)
        with contextlib.ExitStack() as stack:
            for hooks in run.hooks:
                stack.enter_context(hooks.launching(kernel, args))
            returned = with_room(launch, run.make_room)
            if first and self._has_finished(kernel):
                kernel.mark_only_read(_unchanged(kernel, args))
                with contextlib.suppress(RuntimeError):  # A full device must not fail the script.
                    self._note_stale_outputs(kernel, args)
        return returned

    def _has_finished(self, kernel: HostKernel) -> bool:
        """Waits for a first launch, which lays a fault at the right kernel's door."""
        device = self._run.device_of(kernel)
        if device == "cpu" or timing.finishes(device, _FIRST_LAUNCH_SECONDS):
            return True
        self.unfinished = self.unfinished or kernel
        return False

    def _skip(self, kernel: HostKernel, args: tuple[Any, ...], made_up: MadeUp) -> Any:
        run = self._run
        self.skipped = True
        run.note_made_up_value()
        if run.request.mode != "compile" and not kernel.error:
            kernel.skipped_launches += 1
            kernel.skip_reason = kernel.skip_reason or kernel.not_run or _NO_REAL_INPUTS[made_up]
        note_skipped_launch(run, kernel, args)
        if not isinstance(run.observer, StandIn):
            run.stop(f"at a launch of {kernel.name}, which cannot run")
        # A kernel with no output has its effect through an address, even where only its C code shows that.
        uses_an_address = run.observer.has_given_an_address and not kernel.output_indices
        if kernel.writes_elsewhere or uses_an_address or _outputs_by_address(kernel, args):
            # What it should have written is not known, so no check of that could be skipped.
            run.stop(
                f"at a stubbed launch of {kernel.name}, which writes to memory that is none of its arguments"
            )
        return as_returned(kernel.new_outputs(args, run.observer.place))


def problem_of(args: Sequence[Any]) -> Hashable:
    """Equal for launches with the same shapes and scalars."""
    return tuple(tuple(arg.shape) if isinstance(arg, torch.Tensor) else repr(arg) for arg in args)


def _outputs_by_address(kernel: HostKernel, args: Sequence[Any]) -> list[str]:
    """Returns the names of the outputs for which a launch is given a number, as from `data_ptr()`."""
    pairs = zip(kernel.passed_parameters, args, strict=False)
    return [one.name for one, arg in pairs if one.output and one.shape is not None and isinstance(arg, int)]


def _copied_outputs(kernel: HostKernel, args: Sequence[Any]) -> Iterator[tuple[HostParameter, Any, Any]]:
    """Yields each passed output as it was before the launch and as it is, where there was room for a copy."""
    for parameter, before, after in zip(kernel.passed_parameters, kernel.inputs or (), args, strict=False):
        if parameter.output and torch.is_tensor(after) and after.numel() and not is_borrowed(before):
            yield parameter, before, after


def _unchanged(kernel: HostKernel, args: Sequence[Any]) -> set[str]:
    """Returns the names of the tensors that the kernel might have written, and that its launch did not.

    A launch that changed nothing at all, as on a warm-up input, shows nothing.
    """
    names = set()
    for parameter, before, after in _copied_outputs(kernel, args):
        if not parameter.stored:
            as_bytes = [tensor.detach().reshape(-1).view(torch.uint8) for tensor in (before, after)]
            if torch.equal(*as_bytes):
                names.add(parameter.name)
    outputs = {parameter.name for parameter in kernel.parameters if parameter.output}
    return set() if names == outputs else names
