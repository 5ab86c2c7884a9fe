"""Puts clock readings into generated CUDA, wherever a warp turns from one tile operation to another.

One mark ends a span and begins the next. Every block executes the marks, so that the measured overhead
is the one that the traced block suffers, but only the first lane of each of its warps stores them.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ktui.model.kernel import TileOperation
from ktui.vendors.nvidia.onhost.statements import Body, Statement, code_rows, kernels
from ktui.worker.run.adapter.outline import Outline

MAX_WARPS = 32
WARP_BYTES = 2**19
HEADER_BYTES = 48
"""A warp's 64-bit words: real time and clock at entry, both at exit, the block, the end of its marks."""

_WAITS = {
    "mbarrier": re.compile(r"\.wait\(|mbarrier_wait"),
    "async": re.compile(r"cp_async_wait"),
    "store": re.compile(r"tma_store_wait"),
    "barrier": re.compile(
        r"__syncthreads|__sync_thread_partial|cluster_(?:sync|wait)|sync_grid|grid\(\)\.sync"
    ),
}
_CAUSES = {
    "mbarrier": "wait for data",
    "async": "wait for data",
    "store": "wait for stores",
    "barrier": "barrier",
}
_MATRIX = re.compile(r"\bwgmma_|mma_sync|mma_sp_|tcgen05mma|tl::gemm_")
_MATRIX_WAIT = re.compile(r"warpgroup_wait|wait_wgmma")
_ENGINES = {
    "TMA": re.compile(r"\btma_(?:load|store)(?!_wait|_arrive)"),
    "cp.async": re.compile(r"cp_async_gs"),
}
_BOOKKEEPING = re.compile(
    r"void\* |extern |__shared__ |[\w:]+ \w+\[\d+\];|.*(?:_descriptor|fence_operand|tmem_(?:de)?allocate)"
)
_IDENTIFIER = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_SUFFIX = re.compile(r"(?:_desc)?(?:_\d+)?$")

_PRELUDE = r"""
#define KTUI_MARK(site) asm volatile("{ .reg .pred p; .reg .b32 t; .reg .b64 a; mov.u32 t, %%clock;" \
  " setp.lt.u32 p, %0, %1; cvt.u64.u32 a, %0; add.u64 a, a, %2; @p st.global.v2.u32 [a], {t, %3};" \
  " add.u32 %0, %0, 8; }" : "+r"(ktui_at) : "r"(ktui_limit), "l"(KTUI_BUFFER), "r"(site) : "memory")
#define KTUI_HEADER ((volatile unsigned long long*)(KTUI_BUFFER + ktui_limit - KTUI_WARP_BYTES))
#define KTUI_STAMP(word) { unsigned long long now; unsigned cycle; \
  asm volatile("mov.u64 %0, %%globaltimer; mov.u32 %1, %%clock;" : "=l"(now), "=r"(cycle) :: "memory"); \
  KTUI_HEADER[word] = now; KTUI_HEADER[word + 1] = cycle; }
#define KTUI_BLOCK (blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z))
#define KTUI_THREAD (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z))
#define KTUI_ENTER \
  unsigned ktui_at = KTUI_THREAD / 32 * KTUI_WARP_BYTES + KTUI_HEADER_BYTES; \
  unsigned ktui_limit = KTUI_CHOSEN && KTUI_THREAD % 32 == 0 ? (KTUI_THREAD / 32 + 1) * KTUI_WARP_BYTES : 0; \
  if (ktui_limit) { KTUI_HEADER[4] = KTUI_BLOCK; KTUI_STAMP(0) }
#define KTUI_EXIT if (ktui_limit) { KTUI_STAMP(2) KTUI_HEADER[5] = ktui_at - (ktui_limit - KTUI_WARP_BYTES); }
"""


@dataclass(frozen=True)
class Probe:
    """What a warp does from one mark to the next."""

    text: str
    kind: Literal["vector", "tensor", "lds", "memory", "wait", "other"]
    pipe: str = ""
    cause: str = ""
    line: int | None = None
    exact: bool = True
    loads: bool = False
    """It brings data from global memory, or waits for that."""


def instrument(
    source: str,
    outline: Outline,
    source_lines: Mapping[int, int],
    buffer: int,
    block: Sequence[int] = (),
    coarse: bool = False,
) -> tuple[str, list[Probe]]:
    """Of several device functions, probes the one that does most. `coarse` joins neighbours of one class.

    `block` is an index, or x, y and z; by default the middle one, which meets a warm, full GPU.
    """
    code = code_rows(source)
    plans = [(_Plan(code, outline, source_lines, coarse).cover(kernel), kernel) for kernel in kernels(code)]
    plan, kernel = max(plans, key=lambda pair: len(pair[0].marks))
    if len(block) > 1:
        chosen = " && ".join(
            f"blockIdx.{axis} == {int(at)}" for axis, at in zip("xyz", (*block, 0), strict=False)
        )
    else:
        chosen = f"KTUI_BLOCK == {int(block[0]) if block else 'gridDim.x * gridDim.y * gridDim.z / 2'}"
    defines = {
        "BUFFER": f"{buffer:#x}ull",
        "WARP_BYTES": f"{WARP_BYTES}u",
        "HEADER_BYTES": f"{HEADER_BYTES}u",
    }
    defines["CHOSEN"] = f"({chosen})"
    added: dict[int, list[str]] = {}
    added[kernel.first] = [*(f"#define KTUI_{name} {value}" for name, value in defines.items()), _PRELUDE]
    added[kernel.bodies[0].first] = ["KTUI_ENTER"]
    for number, (row, _) in enumerate(plan.marks):
        added.setdefault(row, []).append(f"KTUI_MARK({number});")
    exits = [row for row in range(kernel.first, kernel.stop) if code[row] == "return;"]
    for row in (*exits, kernel.stop - 1):
        added.setdefault(row, []).append("KTUI_EXIT")
    rows = [text for row, own in enumerate(source.split("\n")) for text in (*added.get(row, ()), own)]
    return "\n".join(rows), named_waits([probe for _, probe in plan.marks])


def _assigned(row: str) -> str:
    target, equals, _ = row.partition(" = ")
    return target if equals else ""


class _Plan:
    def __init__(
        self, code: Sequence[str], outline: Outline, source_lines: Mapping[int, int], coarse: bool
    ) -> None:
        self._code, self._source_lines, self._coarse = code, source_lines, coarse
        self._marked_lines = set(source_lines.values())
        self._operations = outline.operations
        self._spaces = {buffer.name: buffer.space for buffer in outline.buffers}
        self.marks: list[tuple[int, Probe]] = []
        """Each goes before its row."""
        self._free_row = 0
        self._current: Probe | None = None
        self._last_line = 0

    def cover(self, kernel: Statement) -> "_Plan":
        self._enter(kernel.bodies[0])
        return self

    def _enter(self, body: Body) -> None:
        self._current, self._free_row = None, body.first
        self._walk(body)

    def _walk(self, body: Body) -> None:
        for statement in body.statements:
            text = "\n".join(self._code[statement.first : statement.stop])
            waits = _MATRIX_WAIT.search(text) or any(pattern.search(text) for pattern in _WAITS.values())
            if statement.head == "{":
                self._walk(statement.bodies[0])
            elif statement.bodies and (waits if statement.is_loop else statement.head.startswith("if")):
                before = (len(self.marks), self._current, self._free_row)
                for inner in statement.bodies:
                    self._enter(inner)
                unchanged = len(self.marks) == before[0]
                self._current, self._free_row = before[1:] if unchanged else (None, statement.stop)
            elif probe := self._describe(statement, text):
                self._mark(probe)
                # Bookkeeping counts for the operation that follows, so that a wait is only a wait.
                self._free_row = statement.stop

    def _mark(self, probe: Probe) -> None:
        current = self._current
        if current and (current.text, current.line) == (probe.text, probe.line):
            return
        if current and self._coarse and current.pipe == probe.pipe != "":
            text = current.text if probe.text in current.text else f"{current.text}, {probe.text}"
            probe = replace(current, text=text, exact=False)
            self.marks[-1] = (self.marks[-1][0], probe)
        else:
            self.marks.append((self._free_row, probe))
        self._current = probe

    def _describe(self, statement: Statement, text: str) -> Probe | None:
        if wait := next((name for name, pattern in _WAITS.items() if pattern.search(text)), None):
            return Probe(wait, "wait")
        if _MATRIX_WAIT.search(text):
            if self._current and self._current.kind == "tensor":
                return self._current
            earlier = next((probe.line for _, probe in reversed(self.marks) if probe.kind == "tensor"), None)
            return Probe("gemm finishes", "tensor", "TENSOR", line=earlier, exact=False)
        if not statement.bodies and _BOOKKEEPING.match(text):
            return None
        names = set(self._buffers(text))
        multiplies = bool(_MATRIX.search(text))
        if multiplies:
            # Its operands are named where their descriptors are made.
            names.update(self._buffers(" ".join(self._code[self._free_row : statement.first])))
        elif not names:
            return None
        operation, exact = self._operation(statement, names, multiplies)
        reads, writes, line = ", ".join(operation.reads), ", ".join(operation.writes), operation.line or None
        if multiplies:
            return Probe(f"gemm → {writes}" if writes else "gemm", "tensor", "TENSOR", line=line, exact=exact)
        engine = next((name for name, pattern in _ENGINES.items() if pattern.search(text)), "")
        verb = engine or operation.kind
        label = f"{verb} {reads} → {writes}" if operation.kind == "copy" else f"{verb} {writes}".strip()
        spaces = {self._spaces[name] for name in names}
        if engine or "global" in spaces:
            loads = any(self._spaces.get(name) == "global" for name in operation.reads)
            return Probe(label, "memory", "TMA" if engine == "TMA" else "GLOBAL", "", line, exact, loads)
        if "shared" in spaces:
            return Probe(label, "lds", "SHARED", line=line, exact=exact)
        return Probe(label, "vector", "ALU", line=line, exact=exact)

    def _buffers(self, text: str) -> list[str]:
        words = _IDENTIFIER.findall(text)
        names = (word if word in self._spaces else _SUFFIX.sub("", word, count=1) for word in words)
        return [name for name in names if name in self._spaces]

    def _operation(
        self, statement: Statement, names: set[str], multiplies: bool
    ) -> tuple[TileOperation, bool]:
        """Goes by the compiler's line marks. Copies, gemms and reductions lose them, and go by buffers."""
        rows = range(statement.first, statement.stop)
        marked = Counter(self._source_lines.get(row) for row in rows)
        assigned = {name for row in rows for name in self._buffers(_assigned(self._code[row]))[:1]}

        def fit(operation: TileOperation) -> tuple[int, bool, float]:
            used = {*operation.reads, *operation.writes}
            likeness = len(names & used) / max(1, len(names | used))
            return marked[operation.line], not assigned.isdisjoint(operation.writes), likeness

        fitting = [
            operation
            for operation in self._operations
            if (operation.kind == "gemm") == multiplies and (multiplies or any(fit(operation)))
        ]
        # What has lost its mark is part of a larger operation, never a plain statement of the user's.
        if not any(marked[operation.line] for operation in fitting) and self._source_lines:
            fitting = [one for one in fitting if one.line not in self._marked_lines] or fitting
        if not fitting:
            return TileOperation(0, "compute", (), ()), False
        best = max(map(fit, fitting))
        equals = [operation for operation in fitting if fit(operation) == best]
        chosen = next((operation for operation in equals if operation.line >= self._last_line), equals[0])
        self._last_line = chosen.line
        return chosen, len(equals) == 1 and (best[0] > 0 or best[2] == 1 or len(fitting) == 1)


def named_waits(probes: Sequence[Probe]) -> list[Probe]:
    """A wait has no line of its own. It takes that of the operation which it holds up."""
    named = []
    following = Probe("", "other")
    for probe in reversed(probes):
        if probe.kind != "wait":
            following = probe
            named.append(probe)
            continue
        fills_slot = probe.text == "mbarrier" and following.loads
        for_data = probe.text in ("mbarrier", "async") and not fills_slot
        cause = "wait for a free slot" if fills_slot else _CAUSES[probe.text]
        named.append(Probe(cause, "wait", "", cause, following.line, False, for_data))
    return named[::-1]
