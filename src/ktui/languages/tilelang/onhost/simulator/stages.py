"""Takes from TileLang the forms of a kernel that the simulator runs."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import tilelang
from tilelang import tvm

from ktui.languages.tilelang.onhost.program import TileProgram
from ktui.languages.tilelang.onhost.simulator import ir
from ktui.languages.tilelang.onhost.simulator.simulation import Simulation
from ktui.languages.tilelang.onhost.simulator.state import Machine
from ktui.languages.tilelang.onhost.simulator.translate import translate
from ktui.model.request import TargetSpec
from ktui.worker.run.adapter.outline import Outline

LAST_PASS = "MakePackedAPI"
"""Before it, the barriers are in, and the host function still takes the kernel's own parameters."""

Functions = Mapping[str, Any]
"""The functions of a module, by name."""


def simulation_of(
    program: TileProgram, target: TargetSpec, outline: Outline, lowered: Callable[[], Functions]
) -> Simulation:
    """`lowered` returns the module as `LAST_PASS` gets it."""
    has_threads = target.runtime in ("cuda", "hip")
    return Simulation(
        lambda: translate(_as_meant(program.func), outline.file, is_lowered=False),
        (lambda: translate_module(lowered(), outline.file, is_lowered=True)) if has_threads else None,
        machine_of(program, target),
        [parameter.name for parameter in outline.parameters],
    )


def machine_of(program: TileProgram, target: TargetSpec) -> Machine:
    generation = re.match(r"sm_(\d+)", target.name)
    return Machine(
        warp_size=64 if target.name.startswith("gfx9") else 32,
        has_tf32=bool(generation and int(generation[1]) >= 80),
        guards_edges=not program.config.get("tl.disable_safe_memory_legalize"),
    )


def translate_module(functions: Functions, file: str | None, is_lowered: bool) -> ir.Program:
    entries = [func for func in functions.values() if len(functions) == 1 or len(func.buffer_map)]
    if len(entries) != 1:
        raise ir.UnmodelledError("a module with no single entry")
    return translate(entries[0], file, is_lowered, functions)


def _as_meant(func: Any) -> Any:
    """Two early passes define what the source means: an index from the end, and a reducer of the old kind."""
    module = tvm.IRModule({"main": func})
    try:
        with tvm.transform.PassContext(3):
            module = tilelang.transform.LegalizeNegativeIndex()(module)
            module = tilelang.transform.CanonicalizeLegacyReducer()(module)
    except Exception as error:
        raise ir.UnmodelledError("a program that the compiler's first passes refuse") from error
    return module["main"]
