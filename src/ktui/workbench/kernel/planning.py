"""Turns a `Script` into a request for its host."""

import dataclasses
import posixpath
from dataclasses import dataclass
from typing import Any

from ktui.hosts.host import Interpreter
from ktui.hosts.job import Preparation, Runtime
from ktui.model.errors import InputError, UnavailableError
from ktui.model.script import Script
from ktui.model.target import Target
from ktui.model.task import Task
from ktui.vendors import all_targets, find_target, find_vendor
from ktui.vendors.features.toolchain import Toolchain
from ktui.workbench.bench import Bench
from ktui.workbench.hosts.staging import Staged, stage_script
from ktui.workbench.kernel.placement import Placement, place
from ktui.worker.run.fit import LaunchLimits
from ktui.worker.tilelang.request import Mode, Request, TargetSpec
from ktui.worker.tilelang.targets import same_device

_WARM = "ktui.worker.tilelang.job:warm"
_PREPARE = "ktui.worker.tilelang.job:prepare"


@dataclass(frozen=True)
class Plan:
    staged: Staged
    interpreter: Interpreter
    placement: Placement
    request: Request
    runtime: Runtime


def toolchain_of(target: Target) -> Toolchain:
    vendor = find_vendor(target.vendor)
    return vendor.feature(Toolchain) if vendor.has(Toolchain) else Toolchain(vendor)


def launch_limits(name: str) -> LaunchLimits:
    """There are none for a target that ktui does not know."""
    target = next((target for target in all_targets() if target.name == name), None)
    return toolchain_of(target).launch_limits(target) if target else LaunchLimits(name)


def plan_run(bench: Bench, script: Script, run: bool, task: Task, **fields: Any) -> Plan:
    """`fields` are further fields of the request."""
    forced = find_target(script.target) if script.target else _configured_target(bench)
    staged = stage_script(bench, script, task)
    host, settings = staged.host, bench.config.run
    interpreter = host.interpreter(posixpath.dirname(staged.original(staged.path)), script.python, task=task)
    placement = place(host, script.device or host.device, task)
    targets = all_targets()
    own = next((t for t in targets if placement.device and t.name == placement.device.arch), None)
    default = forced or own or targets[0]
    if run and placement.device and not (own or forced):
        cause = f"ktui has no target for {placement.device.name} ({placement.device.arch})."
        raise UnavailableError(cause, "Name one with --target.")
    on_device = placement.device is not None and (
        same_device(default.name, own.name) if own else default.vendor == placement.device.vendor
    )
    mode: Mode = "compile" if not run else "device" if on_device else "preview"
    wanted = [default] if forced else targets
    options = {
        vendor: toolchain_of(target).backend_options(host, interpreter.path, task)
        for vendor, target in {target.vendor: target for target in wanted}.items()
    }
    request = Request(
        staged.path,
        [_spec(target, options[target.vendor]) for target in wanted],
        default.name,
        host.scratch(task),
        force_target=forced is not None,
        mode=mode,
        args=list(script.args),
        cwd=staged.cwd,
        overrides=dict(script.overrides),
        kernel=script.kernel,
        call=script.call,
        reference=script.reference,
        time_limit=settings.time_limit_seconds if run else settings.compile_limit_seconds,
        launch_limit=settings.launch_limit,
        kernel_limit=settings.kernel_limit,
    )
    prepare = Preparation(_PREPARE, {"target": _rehearsed_target(default), "on_device": mode == "device"})
    runtime = Runtime(interpreter.path, _WARM, placement.env, prepare, settings.idle_seconds)
    return Plan(staged, interpreter, placement, dataclasses.replace(request, **fields), runtime)


def _rehearsed_target(target: Target) -> str | dict[str, str]:
    """A target that takes only a dialect of its own would refuse the rehearsal's kernel, and slowly."""
    if any(one.exclusive and target.name in one.targets for one in toolchain_of(target).dialects):
        return "c"
    return _spec(target, {}).tilelang


def _configured_target(bench: Bench) -> Target | None:
    try:
        return find_target(bench.config.target) if bench.config.target else None
    except InputError as error:
        raise InputError(
            f"{bench.config.origin('target')}: target: {error.cause}", error.next_step
        ) from error


def _spec(target: Target, options: dict[str, Any]) -> TargetSpec:
    toolchain = toolchain_of(target)
    patterns = [dialect.pattern for dialect in toolchain.dialects if target.name in dialect.targets]
    return TargetSpec(
        target.name,
        target.tilelang if isinstance(target.tilelang, str) else dict(target.tilelang),
        toolchain.backend,
        options,
        "|".join(patterns) or None,
        toolchain.device_properties(target),
        dict(toolchain.memories),
        toolchain.launch_limits(target),
    )
