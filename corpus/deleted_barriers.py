"""Deletes each barrier, wait and arrival from the samples' lowered IR, and sees whether a fault is found.

With `--racecheck`, on an sm_90a device, NVIDIA's own tool judges whether those that give none matter.
Without it they all count as missed.
"""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context

import torch

from corpus import racecheck_mutant as mutants
from ktui.languages.tilelang.onhost.kernel import TileLangKernel
from ktui.languages.tilelang.onhost.program import TileProgram
from ktui.languages.tilelang.onhost.simulator import grids, ir
from ktui.languages.tilelang.onhost.simulator.trials import Stage
from ktui.model.request import TargetSpec
from ktui.model.run_events import Lowered
from ktui.vendors.nvidia.sanitizer import ComputeSanitizer
from ktui.vendors.registry import find_target, find_vendor
from ktui.worker.run.adapter.compilation import Compilation

_ORDERS = re.compile(
    r"tvm_storage_sync|mbarrier_wait_parity|ptx_wait_group|warpgroup_wait|ptx_arrive_barrier\w*"
)
_BUILDS = (("sm_90a", "default"), ("sm_90a", "plain"), ("gfx942", "default"))
"""The plain build has `cp.async` and `mma`, as on sm_80."""
_SAMPLES = ("flash_attention", "softmax", "gemm_relu")
_TARGET = 0.9


@dataclass
class Deletion:
    call: str
    fault: str | None
    hazards: int | None = None
    """What racecheck found, if it was asked."""


def without(body: ir.Body, doomed: set[ir.Stmt]) -> ir.Body:
    def thinned(stmt: ir.Stmt) -> ir.Stmt:
        if isinstance(stmt, ir.If):
            return replace(stmt, body=without(stmt.body, doomed), otherwise=without(stmt.otherwise, doomed))
        return replace(stmt, body=without(stmt.body, doomed)) if ir.inner(stmt) else stmt

    return tuple(thinned(stmt) for stmt in body if stmt not in doomed)


def deletions(target: str, settings: str, sample: str, asks_racecheck: bool) -> list[Deletion]:
    program = TileProgram(mutants.program_of(sample), pass_configs=mutants.SETTINGS[settings])
    kernel = TileLangKernel.of(program, TargetSpec(target, find_target(target).codegen), None, "")
    simulation, compilation = kernel.simulation, _KeepingSource()
    kernel.lower(compilation)
    tensors = [torch.zeros(one.shape, dtype=kernel.torch_dtype(one)) for one in kernel.parameters]
    skeleton, arguments = simulation.stage("skeleton").program, simulation.arguments(tensors, ())

    def fault(*doomed: ir.Stmt) -> str | None:
        stage = Stage(replace(skeleton, body=without(skeleton.body, set(doomed))))
        with simulation.trial(stage, arguments, grids.first_and_last, has_values=False) as (launch, _):
            return next((one.id for one in launch.faults.values()), None)

    assert not fault(), "the kernel has a fault as it is"
    calls = (stmt for stmt in ir.statements(skeleton.body) if isinstance(stmt, ir.Evaluate))
    found = [Deletion(stmt.call.name, fault(stmt)) for stmt in calls if _ORDERS.fullmatch(stmt.call.name)]
    if target == "sm_90a":
        barriers = [one for one in found if one.call == "tvm_storage_sync"]
        assert len(barriers) == len(mutants.BARRIER.findall(compilation.source)), (
            "the CUDA has other barriers"
        )
        if asks_racecheck:
            _ask_racecheck(sample, settings, barriers)
    for one in found:
        judged = "" if one.hazards is None else f"racecheck: {one.hazards:,} hazards"
        print(
            f"{target:7} {settings:8} {sample:16} {one.call:30} {one.fault or 'nothing':9} {judged}",
            flush=True,
        )
    return found


class _KeepingSource(Compilation):
    source = ""

    def lowered(self, lowered: Lowered) -> None:
        self.source = lowered.source.text


def _ask_racecheck(sample: str, settings: str, barriers: list[Deletion]) -> None:
    """It gets each that was missed, and as controls the first and the last that gave a race."""
    missed = [at for at, one in enumerate(barriers) if not one.fault]
    races = [at for at, one in enumerate(barriers) if one.fault == "race"]
    sanitizer = ComputeSanitizer(find_vendor("nvidia"))
    # Each has a process of its own, since a report names the inlined function and not the kernel.
    for at in sorted({*missed, *races[:1], *races[-1:]}) if missed else ():
        with tempfile.NamedTemporaryFile("r") as log:
            options = sanitizer.arguments("racecheck", [mutants.symbol_of(at)], log.name)
            mutant = [sys.executable, "-m", mutants.__name__, sample, settings, str(at)]
            subprocess.run(["compute-sanitizer", *options, *mutant], check=True, capture_output=True)
            barriers[at].hazards = sum(one.count for one in sanitizer.read(log.read()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--racecheck", action="store_true")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        # Those that need racecheck take longest, and go first.
        builds = sorted(
            itertools.product(_BUILDS, _SAMPLES),
            key=lambda one: (one[0][0] != "sm_90a", _SAMPLES.index(one[1])),
        )
        work = [pool.submit(deletions, *build, sample, options.racecheck) for build, sample in builds]
        found = [one for future in work for one in future.result()]
    caught = sum(bool(one.fault) for one in found)
    harmless = sum(not one.fault and one.hazards == 0 for one in found)
    mattering = len(found) - harmless
    print(f"{caught} of {len(found)} deletions give a fault; racecheck clears {harmless} others.")
    print(f"So at least {caught} of {mattering} that may matter are caught: {caught / mattering:.1%}.")
    is_tool_blind = any(one.fault and one.hazards == 0 for one in found)
    if is_tool_blind:
        print("But racecheck found nothing in a control.")
    return 0 if caught >= _TARGET * mattering and not is_tool_blind else 1


if __name__ == "__main__":
    sys.exit(main())
