"""Stands in for TileLang's autotuner: builds the first config that works, and makes the tuner's check."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ktui.languages.tilelang.onhost.kernel import TileLangKernel
from ktui.model.run_events import Noted
from ktui.worker.run.adapter.kernel import HostKernel
from ktui.worker.run.script_run import ScriptRun

Config = Mapping[str, Any]
PASS_CONFIGS = "pass_configs"

# By then the fault is the kernel's and not the config's, and the user is waiting to see it.
_MOST_ALIKE_FAILURES = 8
_MOST_WRONG = 3
_TIMES = ("latency", "ref_latency")


class _UnusableError(Exception):
    pass


def complete_configs(configs: Sequence[Config], signature: inspect.Signature) -> tuple[Config, ...]:
    """Each gets the default for what only other configs set, so that in a sweep none inherits another's."""
    defaults = {
        name: one.default for name, one in signature.parameters.items() if one.default is not one.empty
    }
    known = {PASS_CONFIGS: None, **defaults}
    varied = {name: known[name] for config in configs for name in config if name in known}
    return tuple({**config, **{k: v for k, v in varied.items() if k not in config}} for config in configs)


def tune(
    run: ScriptRun, configs: Sequence[Config], build: Callable[[Config], Any], settings: Any
) -> tuple[Any, Config]:
    """The kernel object and its config. `settings` are the tuner's `ProfileArgs`."""
    if not configs:
        raise ValueError("No configurations to tune, please check your `@autotune` decorator")
    if len(configs) > 1:
        # The script will take this config for the best, and may store it as such.
        run.guard.engage(confine=not run.request.is_wrapped)
    unusable: list[str] = []
    wrong: list[Config] = []
    known = len(run.kernels)
    for config in configs if len(configs) > 1 else ():
        try:
            handle = build(config)
            if error := _kernel_of(run, handle).error:
                raise _UnusableError(error.message)
        except Exception as error:
            unusable.append(str(error).partition("\n")[0])
        else:
            try:
                _check_and_time(run, handle, config, settings)
            except AssertionError:
                if not run.request.drops_wrong_configs:
                    raise
                wrong.append(config)
            else:
                _note_dropped(run, _kernel_of(run, handle), unusable, wrong)
                return handle, config
        run.withdraw_kernels_after(known)
        alike = len(unusable) >= _MOST_ALIKE_FAILURES and len(set(unusable[-_MOST_ALIKE_FAILURES:])) == 1
        if alike or len(wrong) >= _MOST_WRONG:
            break
    # There is no other to try, so this one's failure is the script's.
    config = wrong[0] if wrong else configs[0]
    handle = build(config)
    _check_and_time(run, handle, config, settings)
    return handle, config


def with_stubbed_times(run: ScriptRun, holder: Any) -> Any:
    """Makes reading a time from a kernel object, or from a tuner's result, count as a stubbed timer."""
    plain: Any = type(holder)

    def get(self: Any, name: str) -> Any:
        value = plain.__getattribute__(self, name)
        if name in _TIMES and isinstance(value, float) and math.isnan(value):
            return run.stubbed_time()
        return value

    object.__setattr__(holder, "__class__", type(plain.__name__, (plain,), {"__getattribute__": get}))
    return holder


def _kernel_of(run: ScriptRun, handle: Any) -> HostKernel:
    return next(one for one in run.kernels if isinstance(one, TileLangKernel) and one.script_object is handle)


def _check_and_time(run: ScriptRun, handle: Any, config: Config, settings: Any) -> None:
    if handle.config is not None:
        return
    kernel = _kernel_of(run, handle)
    checks = settings.ref_prog is not None and not settings.skip_check and run.request.mode != "compile"
    is_timed = run.on_device(kernel) and kernel.launcher is not None and not run.request.is_wrapped
    latency, reference_latency = math.nan, math.nan if settings.ref_prog else None
    if checks or is_timed:
        profiler = handle.get_profiler(tensor_supply_type=settings.supply_type)
        inputs = (
            settings.supply_prog(profiler._get_params()) if settings.supply_prog else profiler._get_inputs()
        )
    if checks and settings.manual_check_prog:
        profiler.manual_assert_close(settings.ref_prog, inputs, settings.manual_check_prog)
    elif checks:
        profiler.assert_allclose(
            settings.ref_prog, inputs, settings.atol, settings.rtol, settings.max_mismatched_ratio
        )
    if is_timed:
        with run.own_time():
            latency = profiler.do_bench(kernel.launcher, warmup=1, rep=5, input_tensors=inputs)
            if settings.ref_prog:
                reference_latency = profiler.do_bench(
                    settings.ref_prog, warmup=1, rep=5, input_tensors=inputs
                )
    handle.update_tuner_result(latency, dict(config), reference_latency)
    if not is_timed:
        with_stubbed_times(run, handle)


def _note_dropped(
    run: ScriptRun, kernel: HostKernel, unusable: Sequence[str], wrong: Sequence[Config]
) -> None:
    if unusable:
        count = "1 config that does" if len(unusable) == 1 else f"{len(unusable)} configs that do"
        text = f"@autotune: passed over {count} not build or fit, as the tuner does. The first: {unusable[0]}"
        run.context.emit(Noted(text))
    for config in wrong:
        settings = " ".join(f"{name}={value}" for name, value in config.items())
        run.judge.ledger.left_out(kernel.index, f"the tuner drops {settings}, which fails its check")
