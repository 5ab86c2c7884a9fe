"""Finds the loads, stores and dots in TTGIR, and in the assembly how each is carried out."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ktui.model.kernel import TileOperation
from ktui.model.run_events import Printout

_WIDEST_BYTES = 16
_KINDS = {
    "load": r"tt\.load|ttg\.async_copy_global_to_local|amdg\w*\.buffer_load\w*"
    r"|ttng\.async_tma_(?:copy_global_to_local|gather)",
    "store": r"tt\.store|amdg\w*\.buffer_store|ttng\.async_tma_(?:copy_local_to_global|scatter)",
    "atomic": r"tt\.atomic_\w+|amdg\w*\.buffer_atomic\w*|ttng\.async_tma_reduce",
    "gemm": r"tt\.dot\w*|ttng\.warp_group_dot|ttng\.tc_gen5_mma\w*",
    "convert": r"ttg\.convert_layout",
}
_OPERATION = re.compile(
    r'\s*(?:%[^=]*= )?"?(?:' + "|".join(f"(?P<{kind}>{names})" for kind, names in _KINDS.items()) + r")\b"
)
# The first of a kind that a line's instructions have is its path.
_INSTRUCTIONS = {
    "load": (
        ("TMA", r"cp\.async\.bulk\.tensor\S*\.shared::\w+\.global"),
        ("cp.async", r"cp\.async\.c[ag]\."),
        ("ld.global", r"ld\.(?:\w+\.)*global"),
        ("load to LDS", r"global_load_(?:async_to_)?lds|buffer_load_\w+ .* lds\b"),
        ("buffer_load", r"buffer_load_"),
        ("global_load", r"(?:global|flat)_load_"),
        ("scalar load", r"s_load_"),
    ),
    "store": (
        ("TMA", r"cp\.async\.bulk\.tensor\S*\.global\.shared"),
        ("st.global", r"st\.(?:\w+\.)*global"),
        ("buffer_store", r"buffer_store_"),
        ("global_store", r"(?:global|flat)_store_"),
    ),
    "atomic": (
        ("TMA", r"cp\.reduce\.async"),
        ("atom.global", r"atom\."),
        ("red.global", r"red\."),
        ("buffer_atomic", r"buffer_atomic_"),
        ("global_atomic", r"(?:global|flat)_atomic_"),
    ),
    "gemm": (
        ("tcgen05", r"tcgen05\.mma"),
        ("wgmma", r"wgmma\.mma_async"),
        ("mma", r"mma\."),
        ("mfma", r"v_mfma_"),
        ("wmma", r"v_wmma_"),
        ("FMA, no tensor cores", r"fma\.|v_(?:pk_)?fma|v_dot"),
    ),
    "convert": (
        ("re-layout in shared", r"st\.shared|stmatrix|ds_(?:write|store)"),
        ("re-layout by shuffles", r"shfl\.|ds_b?permute|ds_swizzle|v_permlane"),
    ),
}
_PREDICATE = re.compile(r"^[{\s]*(?:@!?%?\w+\s+)?")
_PTX_ACCESS = re.compile(r"(?:ld|st)\.\S*?(?:\.v(\d))?\.[bfsu](\d+)\s")
_COPY_SIZE = re.compile(r"cp\.async\.c[ag]\..*\], (\w+)")
_AMD_ACCESS = re.compile(r"(?:buffer|global|flat)_\w+?_(?:(dword)(?:x(\d))?|[us]?(byte|short)|[bui](\d+))")
_TENSOR = re.compile(r"tensor<((?:\d+x)+)(?:!tt\.ptr<)?[a-z]+(\d+)\w*>?, (#\w+)>")
_BLOCKED = re.compile(
    r"^(#\w+) = #ttg\.blocked<.*?threadsPerWarp = (\[.*?\], warpsPerCTA = \[.*?\])", re.MULTILINE
)
_VALUE = re.compile(r"%\w+")
_CARRIED = re.compile(r"(%\w+) = (%\w+)")
_ARGUMENT = re.compile(r"(%\w+): (?:!tt\.ptr<[^>]*>|i\d\d)( \{.*?\})?")


def operations(ttgir: Printout, assembly: Printout) -> tuple[TileOperation, ...]:
    instructions: dict[int, list[str]] = defaultdict(list)
    rows = assembly.text.split("\n")
    for row, line in assembly.lines:
        instructions[line].append(_PREDICATE.sub("", rows[row]))
    threads = {layout: _product(counts) for layout, counts in _BLOCKED.findall(ttgir.text)}
    found: dict[tuple[int, str], TileOperation] = {}
    for line, kind, text in _in_ttgir(ttgir):
        if (line, kind) in found:
            continue
        path, used = _path(kind, instructions[line])
        widths = [width for width in map(_width, used) if width] if kind in ("load", "store") else []
        is_narrow = bool(widths) and _could_be_wider(text, max(widths), threads)
        remark = _why_narrow(text, ttgir.text) if is_narrow else ""
        if path or kind != "convert":
            found[line, kind] = TileOperation(line, kind, (), (), path and path + _span(widths), remark)
    return tuple(sorted(found.values(), key=lambda one: (one.line, one.kind == "convert")))


def kind_of(operation: str) -> str | None:
    """`operation` is a row of TTGIR, or only the name in it."""
    found = _OPERATION.match(operation)
    return found.lastgroup if found else None


def _in_ttgir(ttgir: Printout) -> Iterator[tuple[int, str, str]]:
    rows = ttgir.text.split("\n")
    for row, line in ttgir.lines:
        if kind := kind_of(rows[row]):
            yield line, kind, rows[row]


def _path(kind: str, instructions: Sequence[str]) -> tuple[str | None, list[str]]:
    for path, pattern in _INSTRUCTIONS[kind]:
        if used := list(filter(re.compile(pattern).match, instructions)):
            return path, used
    return None, []


def _width(instruction: str) -> int | None:
    """Returns the bytes that one thread moves."""
    if access := _PTX_ACCESS.match(instruction):
        return int(access[1] or 1) * int(access[2]) // 8
    if copy := _COPY_SIZE.match(instruction):
        return int(copy[1], 0)
    if access := _AMD_ACCESS.match(instruction):
        dword, count, small, bits = access.groups()
        return 4 * int(count or 1) if dword else int(bits) // 8 if bits else {"byte": 1, "short": 2}[small]
    return None


def _span(widths: Sequence[int]) -> str:
    ends = dict.fromkeys((min(widths), max(widths))) if widths else ()
    return f" {'–'.join(map(str, ends))} B" if ends else ""


def _could_be_wider(operation: str, width: int, threads: Mapping[str, int]) -> bool:
    """It could if each thread has more of the tensor than one access moves."""
    tensor = _TENSOR.search(operation)
    if width >= _WIDEST_BYTES or not tensor or tensor[3] not in threads:
        return False
    return _product(tensor[1]) // threads[tensor[3]] * max(1, int(tensor[2]) // 8) > width


def _why_narrow(operation: str, ttgir: str) -> str:
    """Names the arguments behind its address and its mask that Triton does not know to be multiples of 16."""
    operands: dict[str, list[str]] = defaultdict(list)
    for row in ttgir.split("\n"):
        results, _, rest = row.partition(" = ")
        if "scf.for" in row:
            for name, start in _CARRIED.findall(row):
                operands[name].append(start)
        elif not re.match(r"\S*(?:load|dot)", rest):
            for name in _VALUE.findall(results):
                operands[name] += _VALUE.findall(rest)
    used = _VALUE.findall(operation.partition(" = ")[2] if operation.lstrip().startswith("%") else operation)
    # The value that is stored has no say.
    if stored := re.match(r"\s*(?:(tt)\.store|\w+\.buffer_store)", operation):
        del used[1 if stored[1] else 0]
    reached: set[str] = set()
    while used:
        if (name := used.pop()) not in reached:
            reached.add(name)
            used += operands[name]
    header = next((row for row in ttgir.split("\n") if "tt.func public" in row), "")
    odd = [name[1:] for name, known in _ARGUMENT.findall(header) if name in reached and "divis" not in known]
    return f"16 does not divide {', '.join(odd)}" if odd else "it is not known to be contiguous"


def _product(numbers: str) -> int:
    return math.prod(map(int, re.findall(r"\d+", numbers)))
