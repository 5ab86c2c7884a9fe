"""Builds a `Kernel` from what the host reports about it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec

from ktui.analysis.kernel.tile_paths import OperationIndex, stages_of
from ktui.analysis.passes.diff import count_changes
from ktui.model.kernel import (
    Binary,
    Check,
    CompilerWarning,
    Failure,
    Kernel,
    Parameter,
    Resources,
    TileBuffer,
    TileOperation,
    Timing,
)
from ktui.model.passes import Pass, Snapshot
from ktui.vendors import all_targets
from ktui.vendors.features.toolchain import Toolchain
from ktui.vendors.registry import features
from ktui.workbench.kernel.machine_code import register_use
from ktui.workbench.kernel.planning import toolchain_of
from ktui.worker.run.fit import bytes_by_memory

_TILE_LOWERING = "LowerTileOp"


class KernelEvents:
    def __init__(self, fields: dict[str, Any], original: Callable[[str], str]) -> None:
        """`original` gives the user's path for one on the host."""
        self._tiles = tiles = fields["tiles"]
        target = next((target for target in all_targets() if target.name == fields["target"]), None)
        self._toolchain = toolchain_of(target or all_targets()[0])
        self._passes: list[Pass] = []
        self._seen: Counter[str] = Counter()
        self._current = Snapshot("")
        operations = tuple(
            TileOperation(op["line"], op["kind"], tuple(op["reads"]), tuple(op["writes"]))
            for op in tiles.get("operations", ())
        )
        self._index = OperationIndex(operations)
        self._kernel = Kernel(
            fields["index"],
            fields["name"],
            fields["target"],
            tiles.get("file") and original(tiles["file"]),
            tiles.get("line"),
            fields["arguments"],
            tuple(
                Parameter(
                    p["name"], p["dtype"], None if p["shape"] is None else tuple(p["shape"]), p["output"]
                )
                for p in tiles.get("parameters", ())
            ),
            tuple(fields["configs"]),
            buffers=tuple(map(self._buffer, tiles.get("buffers", ()))),
            operations=operations,
        )

    @property
    def kernel(self) -> Kernel:
        return replace(self._kernel, passes=tuple(self._passes))

    @property
    def unfinished_pass(self) -> str | None:
        return self._passes[-1].name if self._passes and self._passes[-1].after is None else None

    def pass_started(self, name: str, snapshot: dict[str, Any] | None) -> None:
        self._passes.append(Pass(name, self._seen[name], self._advance(snapshot), None))
        self._seen[name] += 1

    def pass_finished(self, seconds: float, snapshot: dict[str, Any] | None) -> None:
        started, after = self._passes[-1], self._advance(snapshot)
        added, removed = (0, 0) if after is started.before else count_changes(started.before.text, after.text)
        self._passes[-1] = replace(started, after=after, added=added, removed=removed, seconds=seconds)

    def lowered(self, source: dict[str, Any], usage: dict[str, Any]) -> None:
        memories = bytes_by_memory(usage["scopes"], self._toolchain.memories)
        shared = memories.get(name, 0) if (name := self._toolchain.memory_of("shared")) else 0
        self._kernel = replace(
            self._kernel,
            source=self._index.link(source["text"], dict(source["lines"])),
            symbols=tuple(usage["symbols"]),
            resources=Resources(shared, None, None, memories, usage["threads"], tuple(usage["grid"])),
        )
        self._read_lowered_tiles()

    def update(self, **fields: Any) -> None:
        if "check" in fields:
            fields["check"] = msgspec.convert(fields["check"], Check)
        if "warnings" in fields:
            fields["warnings"] = tuple(CompilerWarning(**warning) for warning in fields["warnings"])
        if "timing" in fields:
            fields["timing"] = Timing(**fields["timing"])
        if built := fields.get("binary"):
            fields["binary"] = Binary(
                built["data"], built["suffix"], built["compiler"], built.get("listings", {})
            )
            counts = {name: built[name] for name in ("registers", "spill_bytes") if name in built}
            counts = counts or register_use(fields["binary"])
            fields["resources"] = replace(self._kernel.resources, **counts)
        if "error" in fields:
            fields["error"] = self._explained(fields["error"])
        self._kernel = replace(self._kernel, **fields)

    def _advance(self, snapshot: dict[str, Any] | None) -> Snapshot:
        if snapshot is not None and snapshot["text"] != self._current.text:
            self._current = self._index.link(snapshot["text"], dict(snapshot["lines"]))
        return self._current

    def _buffer(self, record: dict[str, Any]) -> TileBuffer:
        name, scope = record["name"], record["scope"]
        space = self._toolchain.memory_of(scope) or ("registers" if scope.startswith("local") else scope)
        uses = [op for op in self._tiles["operations"] if name in (*op["reads"], *op["writes"])]
        lines = [op["line"] for op in uses]
        if uses and name in uses[0]["reads"]:
            # Read before it is written: its value is carried round the loop.
            lines += [line for loop in uses[0]["loops"] for line in loop]
        for use in uses[1:]:
            lines += [loop[1] for loop in use["loops"] if loop not in uses[0]["loops"]]
        live = (min(lines), max(lines)) if lines else None
        return TileBuffer(
            name, space.partition(".")[0], record["dtype"], tuple(record["shape"]), record["bytes"], 1, live
        )

    def _read_lowered_tiles(self) -> None:
        lowering = next((one for one in self._passes if one.name.endswith(_TILE_LOWERING)), None)
        if lowering is None or lowering.after is None or not lowering.after.text:
            return
        buffers = self._kernel.buffers
        spaces = {buffer.name: buffer.space for buffer in buffers}
        self._kernel = replace(
            self._kernel,
            operations=self._index.with_paths([lowering.after.text], self._toolchain.path_rules, spaces),
            buffers=tuple(
                replace(buffer, stages=stages_of(buffer, lowering.before.text)) for buffer in buffers
            ),
        )

    def _explained(self, failure: Failure) -> Failure:
        """Leads with the dialect, where that is the cause, and finds a line if the compiler gave none."""
        kernel = self._kernel
        if self._passes and (reason := _wrong_dialect(self._passes[0].before.text, kernel.target)):
            failure = replace(failure, message=f"{reason}\n{failure.message}")
        if failure.pass_name and kernel.file and (failure.line is None or "-->" not in failure.detail):
            # The compiler's own files are named after the operation that they lower.
            suspects = [
                op for op in kernel.operations if re.search(rf"/{op.kind}\w*\.(?:cc|py)", failure.detail)
            ]
            words = set(re.findall(r"\w\w+", failure.message))
            named = [op for op in suspects or kernel.operations if words & set(op.writes)]
            lines = [op.line for op in named or suspects] or [kernel.line or 1]
            failure = replace(failure, file=kernel.file, line=lines[0], line_is_exact=len(suspects) == 1)
        return failure


def _wrong_dialect(ir: str, target: str) -> str:
    for dialect in (dialect for toolchain in features(Toolchain) for dialect in toolchain.dialects):
        used, offered = bool(re.search(dialect.pattern, ir)), target in dialect.targets
        if used and not offered:
            return f"This kernel uses {dialect.description}, which {target} lacks. Try {dialect.targets[0]}."
        if offered and dialect.exclusive and not used:
            return f"{target} takes only {dialect.description}, and this kernel is written in another."
    return ""
