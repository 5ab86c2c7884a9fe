"""Deletes each barrier, wait and arrival from the samples' lowered IR, and sees whether a fault is found."""

import argparse
import re
import runpy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from ktui.languages.tilelang.onhost.kernel import TileLangKernel
from ktui.languages.tilelang.onhost.program import TileProgram
from ktui.languages.tilelang.onhost.simulator import grids, ir
from ktui.languages.tilelang.onhost.simulator.trials import Stage
from ktui.model.request import TargetSpec
from ktui.vendors.registry import find_target

_SAMPLES = Path(__file__).parents[1] / "samples"
_ORDERS = re.compile(
    r"tvm_storage_sync|mbarrier_wait_parity|ptx_wait_group|warpgroup_wait|ptx_arrive_barrier\w*"
)
_KERNELS = {
    "gemm_relu": lambda sample: sample["gemm_relu"].get_tir(256, 256, 512),
    "flash_attention": lambda sample: sample["attention"].get_tir(1, 512, 64),
    "softmax": lambda sample: sample["softmax"].get_tir(8, 1024),
}


def without(body: ir.Body, doomed: set[ir.Stmt]) -> ir.Body:
    def thinned(stmt: ir.Stmt) -> ir.Stmt:
        if isinstance(stmt, ir.If):
            return replace(stmt, body=without(stmt.body, doomed), otherwise=without(stmt.otherwise, doomed))
        return replace(stmt, body=without(stmt.body, doomed)) if ir.inner(stmt) else stmt

    return tuple(thinned(stmt) for stmt in body if stmt not in doomed)


def deletions(name: str, target: str) -> Iterator[tuple[ir.Evaluate, str]]:
    """Yields each statement with the fault that its deletion gives, or `nothing`."""
    func = _KERNELS[name](runpy.run_path(str(_SAMPLES / f"{name}.py")))
    kernel = TileLangKernel.of(TileProgram(func), TargetSpec(target, find_target(target).codegen), None, "")
    simulation = kernel.simulation
    tensors = [torch.zeros(one.shape, dtype=kernel.torch_dtype(one)) for one in kernel.parameters]
    program, arguments = simulation.stage("skeleton").program, simulation.arguments(tensors, ())

    def faults(*doomed: ir.Stmt) -> dict[object, str]:
        stage = Stage(replace(program, body=without(program.body, set(doomed))))
        with simulation.trial(stage, arguments, grids.first_and_last, has_values=False) as (launch, _):
            return {key: fault.id for key, fault in launch.faults.items()}

    assert not faults(), "the kernel has a fault as it is"
    statements = (stmt for stmt in ir.statements(program.body) if isinstance(stmt, ir.Evaluate))
    for stmt in [one for one in statements if _ORDERS.fullmatch(one.call.name)]:
        yield stmt, next(iter(faults(stmt).values()), "nothing")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["sm_80", "sm_90a", "gfx942"])
    outcomes = []
    for target in parser.parse_args().targets:
        for name in _KERNELS:
            for stmt, outcome in deletions(name, target):
                print(f"{target:7} {name:16} line {stmt.line:3} {stmt.call.name:30} {outcome}", flush=True)
                outcomes.append(outcome)
    print(f"{len(outcomes) - outcomes.count('nothing')} of {len(outcomes)} deletions give a fault")


if __name__ == "__main__":
    main()
