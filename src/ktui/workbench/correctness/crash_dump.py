"""Runs a script with its vendor's exception dump on, and shows the recovered tensors beside its prints."""

import math
import posixpath
from array import array
from dataclasses import replace

from ktui.model.kernel import Kernel, Parameter
from ktui.model.location import Location
from ktui.model.prints import Message, PrintGroup, Prints
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.vendors.features.crash_dump import CrashDump, DumpedTensor, DumpRequest
from ktui.vendors.registry import features, find_target, find_vendor
from ktui.workbench.bench import Bench
from ktui.workbench.correctness.prints import read_prints
from ktui.workbench.hosts.staging import stage_script
from ktui.workbench.kernel.placement import place


def run_with_dump(
    bench: Bench, script: Script, kernel: Kernel | None = None, task: Task | None = None
) -> Prints:
    """A dump holds flat arrays. `kernel`, where ktui could build it, gives them names and shapes."""
    task = task or Task()
    target = kernel.target if kernel else script.target
    dumper = find_vendor(find_target(target).vendor).feature(CrashDump) if target else features(CrashDump)[0]
    staged = stage_script(bench, script, task)
    host = staged.host
    python = host.interpreter(posixpath.dirname(staged.path), script.python, task=task).path
    env = place(host, script.device or host.device, task).env
    request = DumpRequest(
        python,
        [*script.entry.command(staged.path), *script.args],
        staged.cwd,
        env,
        script.overrides,
        script.kernel,
    )
    done = dumper.run(host, request, task)
    prints = read_prints(bench, Location(done.log, host.name), task)
    groups = tuple(_group(tensor, _parameter(tensor, kernel)) for tensor in done.tensors)
    ending = f"The script exited with status {done.status}"
    summary = Message(f"{ending} after a hardware exception." if groups else f"{ending} and left no dump.", 1)
    return replace(prints, groups=groups + prints.groups, messages=(summary, *prints.messages))


def _parameter(tensor: DumpedTensor, kernel: Kernel | None) -> Parameter | None:
    """The parameter in that place, if its size agrees."""
    tensors = [parameter for parameter in kernel.parameters if parameter.shape] if kernel else []
    offered = {"input": tensors, "output": [parameter for parameter in tensors if parameter.output]}
    for parameter in offered.get(tensor.role, [])[tensor.index : tensor.index + 1]:
        if math.prod(size for size in parameter.shape or () if isinstance(size, int)) == tensor.elements:
            return parameter
    return None


def _group(tensor: DumpedTensor, parameter: Parameter | None) -> PrintGroup:
    count = len(tensor.head)
    part = f", first {count:,} of {tensor.elements:,}" if count < tensor.elements else ""
    width = parameter.shape[-1] if parameter and parameter.shape and len(parameter.shape) > 1 else None
    return PrintGroup(
        f"exception dump{part}",
        "",
        parameter.name if parameter else f"{tensor.role} {tensor.index}",
        tensor.dtype,
        width if isinstance(width, int) else None,
        array("d", tensor.head),
        array("i", range(count)),
        array("i", [0]) * count,
    )
