"""Reads TileLang's IR: which line a row comes from, which hardware an operation takes, why a pass failed."""

import re
from dataclasses import replace

from ktui.languages.features.ir import Ir, IrReader
from ktui.languages.tilelang.onhost.runtimes import DIALECTS, TILE_LOWERING
from ktui.languages.tilelang.tile_paths import PATH_RULES, OperationIndex
from ktui.model.kernel import Failure, Kernel, TileOperation
from ktui.model.passes import Snapshot
from ktui.model.run_events import Printout
from ktui.model.simulation import LayoutConflict


class TirReader(IrReader):
    def __init__(self, operations: tuple[TileOperation, ...]) -> None:
        self._index = OperationIndex(operations)

    def link(self, printout: Printout) -> Snapshot:
        return self._index.link(printout)

    def operations(self, kernel: Kernel, runtime: str) -> tuple[TileOperation, ...]:
        lowering = next((one for one in kernel.passes if one.name.endswith(TILE_LOWERING)), None)
        if lowering is None or lowering.after is None or not lowering.after.text:
            return kernel.operations
        spaces = {buffer.name: buffer.space for buffer in kernel.buffers}
        return self._index.with_paths([lowering.after.text], PATH_RULES.get(runtime, ()), spaces)

    def explain(self, kernel: Kernel, failure: Failure) -> Failure:
        from ktui.languages.tilelang.layout_conflicts import explain_conflict  # Late, since it loads numpy.

        if conflict := explain_conflict(kernel, failure):
            return conflict
        written = kernel.passes[0].before.text if kernel.passes else ""
        if written and (reason := _wrong_dialect(written, kernel.target)):
            failure = replace(failure, message=f"{reason}\n{failure.message}")
        if not (failure.pass_name and kernel.file) or (failure.line and "-->" in failure.detail):
            return failure
        # The compiler's own files are named after the operation that they lower.
        suspects = [op for op in kernel.operations if re.search(rf"/{op.kind}\w*\.(?:cc|py)", failure.detail)]
        words = set(re.findall(r"\w\w+", failure.message))
        named = [op for op in suspects or kernel.operations if words & set(op.writes)]
        lines = [op.line for op in named or suspects] or [kernel.line or 1]
        return replace(failure, file=kernel.file, line=lines[0], line_is_exact=len(suspects) == 1)


def _wrong_dialect(ir: str, target: str) -> str:
    for dialect in DIALECTS:
        used, offered = bool(re.search(dialect.pattern, ir)), target in dialect.targets
        if used and not offered:
            return f"This kernel uses {dialect.description}, which {target} lacks. Try {dialect.targets[0]}."
        if offered and dialect.exclusive and not used:
            return f"{target} takes only {dialect.description}, and this kernel is written in another."
    return ""


class TileLangIr(Ir):
    declaration = r"\s*(\w+)\s*[:=]\s*T\."
    attributes = r"^ *T\.func_attr\(.*\n"

    def layout_conflict(self, kernel: Kernel) -> LayoutConflict | None:
        from ktui.languages.tilelang.layout_conflicts import conflict_in  # Late, since it loads numpy.

        return conflict_in(kernel.error) if kernel.error else None

    def reader(self, kernel: Kernel) -> IrReader:
        return TirReader(kernel.operations)


FEATURE = TileLangIr
