"""Stands in for TileLang's autotuner: builds the config that it would pick, and makes the tuner's check."""

import contextlib
import inspect
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tilelang
import torch
from tilelang.engine.lower import extrac_params
from tilelang.profiler import Profiler

from ktui.languages.tilelang.onhost.kernel import TileLangKernel
from ktui.model.tuning import format_config
from ktui.worker.run.adapter.choice import Config
from ktui.worker.run.adapter.kernel import CannotRunError, HostKernel, Launcher, as_returned
from ktui.worker.run.autotuning.picking import (
    DroppedError,
    Trials,
    WrongError,
    contents_of,
    fail_alike,
    note_passed_over,
    trial_ms,
)
from ktui.worker.run.replaying import all_arguments
from ktui.worker.run.script_run import ScriptRun

PASS_CONFIGS = "pass_configs"

# By then the fault is the kernel's and not the config's, and the user is waiting to see it.
_MOST_WRONG = 3
_TIMES = ("latency", "ref_latency")
_PICKS = ("config", "get_tuner_result")


@dataclass(eq=False)
class TunerCall(Trials):
    run: ScriptRun
    settings: Any
    """The tuner's `ProfileArgs`."""
    make: Callable[[Config], HostKernel]
    """Returns a config's kernel, and does not list it."""

    @classmethod
    def of(
        cls,
        run: ScriptRun,
        function: Any,
        arguments: str,
        configs: Sequence[Config],
        settings: Any,
        make: Callable[[Config], HostKernel],
    ) -> "TunerCall":
        name, plain_function = (
            getattr(function, "__name__", "kernel"),
            getattr(function, "orig_func", function),
        )
        file, sizes = "", []
        # It may take its sizes from the function around it. Not every callable can say.
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            file = plain_function.__code__.co_filename
            around = inspect.getclosurevars(plain_function).nonlocals.values()
            sizes = [value for value in around if isinstance(value, int | str)]
        return cls(name, file, configs, (arguments, sizes), run, settings, make)

    def __post_init__(self) -> None:
        self._made: dict[int, HostKernel] = {}

    @property
    def checks(self) -> bool:
        return self.settings.ref_prog is not None and not self.settings.skip_check

    def code(self) -> object:
        """One config's program shows its sizes and switches. Another may differ by any of the modules."""
        program = ""
        for config in self.configs:
            with contextlib.suppress(Exception):
                program = self.make(config).program_text()
                break
        return tilelang.__version__, program, contents_of({self.file, *self.run.script.files})

    def kernel(self, index: int) -> HostKernel:
        try:
            self._made[index] = self.make(self.configs[index])
        except Exception as error:
            raise DroppedError(self.run.script.headline(error)) from error
        return self._made[index]

    def time(self, index: int, kernel: HostKernel, launcher: Launcher) -> float:
        made, device = self._made.pop(index), self.run.device_of(kernel)
        assert isinstance(made, TileLangKernel)

        def launch(*inputs: Any) -> Any:
            args = all_arguments(made, inputs, device)
            launcher(*args)
            return as_returned([args[at] for at in made.returned])

        parameters = extrac_params(made.program.func)
        profiler = Profiler(parameters, list(made.returned), self.settings.supply_type, launch)
        try:
            inputs = self.inputs(profiler)
        except Exception as error:
            raise CannotRunError(f"There are no inputs: {self.run.script.headline(error)}") from error
        try:
            self.check(profiler, inputs)
            args = all_arguments(made, inputs, device)
            return trial_ms(self.run, kernel, lambda: launcher(*args))
        except torch.cuda.OutOfMemoryError:
            raise
        except Exception as error:
            raise (WrongError if isinstance(error, AssertionError) else DroppedError)(str(error)) from error

    def inputs(self, profiler: Any) -> Any:
        supply = self.settings.supply_prog
        return supply(profiler._get_params()) if supply else profiler._get_inputs()

    def check(self, profiler: Any, inputs: Any) -> None:
        settings = self.settings
        if self.checks and settings.manual_check_prog:
            profiler.manual_assert_close(settings.ref_prog, inputs, settings.manual_check_prog)
        elif self.checks:
            profiler.assert_allclose(
                settings.ref_prog, inputs, settings.atol, settings.rtol, settings.max_mismatched_ratio
            )


def complete_configs(configs: Sequence[Config], signature: inspect.Signature) -> tuple[Config, ...]:
    """Each gets the default for what only other configs set, so that in a sweep none inherits another's."""
    defaults = {
        name: one.default for name, one in signature.parameters.items() if one.default is not one.empty
    }
    known = {PASS_CONFIGS: None, **defaults}
    varied = {name: known[name] for config in configs for name in config if name in known}
    return tuple({**config, **{k: v for k, v in varied.items() if k not in config}} for config in configs)


def tune(call: TunerCall, build: Callable[[Config], Any]) -> tuple[Any, Config]:
    """Returns the kernel object and its config. `build` lists a config's kernel."""
    run, configs = call.run, call.configs
    if not configs:
        raise ValueError("No configurations to tune, please check your `@autotune` decorator")
    ranking = run.picker.rank(call)
    unusable: list[str] = []
    wrong: list[int] = []
    known = len(run.kernels)
    for index in ranking.order if len(ranking.candidates) > 1 else ():
        try:
            handle, kernel = _built(run, build, configs[index])
        except Exception as error:
            unusable.append(str(error).partition("\n")[0] or repr(error))
        else:
            if choice := ranking.choice(index):
                choice.is_excused = call.checks
            run.note_choice(kernel, choice)
            if _is_accepted(call, handle, configs[index]):
                note_passed_over(run, unusable)
                _note_wrong(run, kernel, [configs[at] for at in dict.fromkeys(wrong + ranking.wrong)])
                return handle, configs[index]
            wrong.append(index)
        run.withdraw_kernels_after(known)
        if fail_alike(unusable) or len(wrong) >= _MOST_WRONG:
            break
    # There is no other to try, so this one's failure is the script's.
    config = configs[wrong[0] if wrong else 0]
    handle = build(config)
    _check_and_time(call, handle, config)
    return handle, config


def watched(run: ScriptRun, holder: Any, handle: Any) -> Any:
    """Watches what the script reads from a kernel object, `handle`, or from a tuner's result that holds it.

    A time that was not taken counts as a stubbed timer, and a check may follow the config that it has read.
    """
    kernel = _kernel_of(run, handle)
    plain: Any = type(holder)

    def get(self: Any, name: str) -> Any:
        value = plain.__getattribute__(self, name)
        if name in _TIMES and isinstance(value, float) and math.isnan(value):
            return run.stubbed_time()
        if name in _PICKS and kernel.choice and sys._getframe(1).f_code.co_filename in run.script.files:
            kernel.choice.is_excused = True
        return value

    object.__setattr__(holder, "__class__", type(plain.__name__, (plain,), {"__getattribute__": get}))
    return holder


def _built(run: ScriptRun, build: Callable[[Config], Any], config: Config) -> tuple[Any, HostKernel]:
    handle = build(config)
    kernel = _kernel_of(run, handle)
    if kernel.error:
        raise DroppedError(kernel.error.message)
    return handle, kernel


def _is_accepted(call: TunerCall, handle: Any, config: Config) -> bool:
    try:
        _check_and_time(call, handle, config)
    except AssertionError:
        # A sweep starts from a wrong config too.
        if call.run.request.tuning == "first":
            raise
        return False
    return True


def _kernel_of(run: ScriptRun, handle: Any) -> HostKernel:
    return next(one for one in run.kernels if isinstance(one, TileLangKernel) and one.script_object is handle)


def _check_and_time(call: TunerCall, handle: Any, config: Config) -> None:
    if handle.config is not None:
        return
    run, settings = call.run, call.settings
    kernel = _kernel_of(run, handle)
    _require_inputs(kernel, settings)
    checks = call.checks and run.request.mode != "compile"
    is_timed = run.on_device(kernel) and kernel.launcher is not None and not run.request.is_wrapped
    latency, reference_latency = math.nan, math.nan if settings.ref_prog else None
    if checks or is_timed:
        profiler = handle.get_profiler(tensor_supply_type=settings.supply_type)
        inputs = call.inputs(profiler)
    if checks:
        call.check(profiler, inputs)
    if is_timed:
        with run.own_time():
            latency = profiler.do_bench(kernel.launcher, warmup=1, rep=5, input_tensors=inputs)
            if settings.ref_prog:
                reference_latency = profiler.do_bench(
                    settings.ref_prog, warmup=1, rep=5, input_tensors=inputs
                )
    handle.update_tuner_result(latency, dict(config), reference_latency)
    if not is_timed:
        watched(run, handle, handle)


def _require_inputs(kernel: HostKernel, settings: Any) -> None:
    """TileLang's tuner makes up tensors and no scalars, so under `python` such a script ends here."""
    scalars = [one.name for one in kernel.passed_parameters if one.shape is None]
    if scalars and settings.supply_prog is None:
        raise ValueError(
            f"The autotuner has no value for {kernel.name}'s scalar {scalars[0]}. "
            "Give it inputs with set_autotune_inputs or supply_prog."
        )


def _note_wrong(run: ScriptRun, kernel: HostKernel, wrong: Sequence[Config]) -> None:
    if wrong:
        rest = f", and {len(wrong) - 1} more" if len(wrong) > 1 else ""
        text = f"the tuner drops {format_config(wrong[0])}, which fails its check{rest}"
        run.judge.ledger.left_out(kernel.index, text)
