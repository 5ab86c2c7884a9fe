"""Turns a launch's per-instruction counts into the neutral records."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ktui.model.report import Cost, Instruction, SourceLine
from ktui.vendors.nvidia.reports import names
from ktui.vendors.nvidia.reports.launch import WARP
from ktui.vendors.nvidia.reports.stalls import reason_name

LANGUAGES = ("PTX", "SASS")
_EXCESS: dict[Cost, tuple[Sequence[str], Sequence[str]]] = {
    "uncoalesced": (names.FIGURES["global_sectors"], names.INGREDIENTS["ideal_sectors"]),
    "bank-conflicts": (names.FIGURES["shared_wavefronts"], names.INGREDIENTS["ideal_wavefronts"]),
    "local-memory": (names.INGREDIENTS["local_sectors"], ()),
}
COUNTED = "|".join(
    (
        "inst_executed|thread_inst_executed_true|smsp__pcsamp_sample_count",
        names.SAMPLED_STALL.pattern,
        *(name for pair in _EXCESS.values() for side in pair for name in side),
    )
)

# Each is sought in the SASS, the PTX and the name of the file, since any of them may be missing.
_ROLES = {
    "": r"SYNCS\.ARRIVE|mbarrier\.arrive",
    "gemm-end": r"WARPGROUP\.DEPBAR|wgmma\.wait_group|UTCBAR|tcgen05\.commit",
    "gemm": r"\b[A-Z]*MMA\.|\bUTC\w*MMA|WARPGROUP\.ARRIVE|\bLDSM|\b(?:wg)?mma[._]|ldmatrix|"
    r"/[^/]*(?:mma|gemm|ldsm)[^/]*\.h|_macro_generator\.py",
    "load": r"UTMALDG|UBLKCP\.S\.G|LDGSTS|cp\.async\.c[ag]|cp\.async\.bulk\S*\.shared\S*\.global",
    "store": r"UTMASTG|UBLKCP\.G\.S|cp\.async\.bulk\S*\.global\.shared",
    "wait": r"SYNCS\.PHASECHK|\bDEPBAR|mbarrier\.(?:try|test)_wait|cp\.async\.wait|/barrier\.h",
    "reduce": r"/reduce\.h|SHFL\.BFLY|shfl\.sync\.bfly",
    "atomic": r"\b(?:ATOM[GS]?|REDG?)\.|\b(?:atom|red)\.|/atomic\.h",
    "extreme": r"\b[FH]MNMX|\b(?:max|min)\.f\d\d",
    "special": r"\bMUFU|\.approx\.",
}
_ROLE_PATTERNS = {role: re.compile(pattern) for role, pattern in _ROLES.items()}
_TENSOR_MAP = re.compile(r"\[(%rd\d+), \{")
_ABSOLUTE_ADDRESS = re.compile(r"0x[\da-f]{9,}")
_JUMP = re.compile(r"BRA (0x[\da-f]+)")
_FP64 = re.compile(r"\bD(?:ADD|MUL|FMA)\b|\.F64|\.f64")
_FMA = re.compile(r"\b(?:FFMA|HFMA2)\b|\bfma\.")
_GLOBAL_ATOMIC = re.compile(r"\b(?:ATOMG?|REDG?)\.|\b(?:atom|red)\.(?!\S*shared)")
_LOCAL = re.compile(r"\b(?:LDL|STL)\b|\b(?:ld|st)\.local")


def read_instructions(
    rows: Sequence[Sequence[Any]], counts: Mapping[str, Sequence[int]]
) -> list[Instruction]:
    """A row is an address, SASS, PTX, a file and a line. Each of `counts` has a value for every row."""

    def column(*candidates: str) -> Sequence[int]:
        return next((counts[name] for name in candidates if name in counts), [0] * len(rows))

    reasons = {
        reason_name(m[1]): each for n, each in counts.items() if (m := names.SAMPLED_STALL.fullmatch(n))
    }
    excess = {cost: (column(*actual), column(*ideal)) for cost, (actual, ideal) in _EXCESS.items()}
    executed, threads = counts.get("inst_executed"), counts.get("thread_inst_executed_true")
    samples = column("smsp__pcsamp_sample_count")
    instructions: list[Instruction] = []

    def relative(match: re.Match[str]) -> str:
        target = int(match[0], 16)
        return f"0x{target - rows[0][0]:04x}" if rows[0][0] <= target <= rows[-1][0] else match[0]

    for row, (address, sass, ptx, file, line) in enumerate(rows):
        sass, ptx = _ABSOLUTE_ADDRESS.sub(relative, " ".join(sass.split())), " ".join(ptx.split())
        code, times = f"{sass} {ptx}", executed[row] if executed else 0
        costs: dict[Cost, float] = {
            cost: actual[row] - ideal[row] for cost, (actual, ideal) in excess.items()
        }
        costs["divergence"] = times * WARP - threads[row] if threads else 0
        costs["fp64"] = times if _FP64.search(code) else 0
        costs["atomics"] = times if _GLOBAL_ATOMIC.search(code) else 0
        costs["fma"] = times if _FMA.search(code) else 0
        costs["local-memory"] = costs["local-memory"] or (times if _LOCAL.search(code) else 0)
        stalls = {reason: each[row] for reason, each in reasons.items() if each[row]}
        source = SourceLine(file, line) if file and line > 0 else None
        polls = bool(instructions) and "PHASECHK" in instructions[-1].text and "BRA" in sass
        instructions.append(
            Instruction(
                address - rows[0][0],
                sass,
                ptx,
                source,
                source,
                "wait" if polls else _role(code, file or ""),
                int(jump[1], 16) if (jump := _JUMP.fullmatch(sass)) else None,
                times if executed else None,
                samples[row] or sum(stalls.values()),
                dict(sorted(stalls.items(), key=lambda stall: -stall[1])),
                {cost: amount for cost, amount in costs.items() if amount > 0},
            )
        )
    return instructions


def _role(code: str, file: str) -> str:
    for text in (code, file):
        for role, pattern in _ROLE_PATTERNS.items():
            if pattern.search(text):
                tensor = _TENSOR_MAP.search(code) if role in ("load", "store") else None
                return f"{role} {tensor[1]}" if tensor else role
    return ""
