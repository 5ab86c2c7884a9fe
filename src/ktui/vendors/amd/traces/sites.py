"""AMDGPU instructions as sites of a timeline."""

import functools
import re
from collections.abc import Sequence

from ktui.model.binary import Listing
from ktui.model.timeline import Kind, Site
from ktui.vendors.amd.isa import WaitTracker, classify, find_arch, parse_instruction

_PIPES = {
    "scalar": "SALU",
    "vector": "VALU",
    "tensor": "MATRIX",
    "lds": "LDS",
    "branch": "BRANCH",
    "other": "MISC",
}
_WAIT_WORDS = re.compile(r"(?:vm|vs|lgkm|exp|load|store|ds|km|sample|bvh|async|tensor)cnt|barrier|nop|sleep")
_WAITS_FOR = {
    **dict.fromkeys(("vmcnt", "loadcnt", "samplecnt", "bvhcnt", "asynccnt", "tensorcnt"), "memory"),
    **dict.fromkeys(("vscnt", "storecnt"), "stores"),
    "lgkmcnt": "LDS/scalar",
    "dscnt": "LDS",
    "kmcnt": "scalar load",
    "expcnt": "export",
}

_CATEGORIES: tuple[tuple[str, Kind, str], ...] = (
    ("instruction", "other", "MISC"),
    ("SMEM", "memory", "SMEM"),
    ("SALU", "scalar", "SALU"),
    ("VMEM", "memory", "VMEM"),
    ("FLAT", "memory", "VMEM"),
    ("LDS", "lds", "LDS"),
    ("VALU", "vector", "VALU"),
    ("branch, taken", "branch", "BRANCH"),
    ("branch, not taken", "branch", "BRANCH"),
    ("wait", "wait", ""),
    ("context switch", "other", ""),
    ("message", "other", "MISC"),
    ("BVH", "memory", "VMEM"),
)
UNRESOLVED = tuple(
    Site(f"({name} at an unknown address)", kind, pipe, f"{pipe} busy" if pipe else name)
    for name, kind, pipe in _CATEGORIES
)
"""By the decoder's category, for instructions whose code is missing."""


def instruction_site(text: str, address: int | None, source: str = "") -> Site:
    kind, pipe, cause = _traits(text.partition(" ")[0])
    return Site(text, kind, pipe, cause or _wait_cause(text), address, source)


def listing_sites(listing: Listing) -> list[Site]:
    """With its function's name and its labels as headings."""
    sites, source = [Site(listing.function.name, address=listing.function.address, heading=True)], ""
    for instruction in listing.instructions:
        if line := listing.lines.get(instruction.address):
            source = f"{line.file}:{line.line}"
        if instruction.address in listing.labels and instruction.address != listing.function.address:
            sites.append(Site(listing.labels[instruction.address], heading=True))
        if instruction.kind != "data":
            sites.append(instruction_site(instruction.text, instruction.address, source))
    return sites


@functools.lru_cache(maxsize=4096)
def _traits(mnemonic: str) -> tuple[Kind, str, str]:
    kind = classify(mnemonic)
    if kind == "wait":
        return kind, "", ""
    if mnemonic.startswith("s_endpgm"):
        return kind, "", "end of the wave"
    pipe = _PIPES.get(kind) or ("SMEM" if mnemonic.startswith("s_") else "VMEM")
    return kind, pipe, f"{pipe} busy"


@functools.lru_cache(maxsize=4096)
def _wait_cause(text: str) -> str:
    words = _WAIT_WORDS.findall(text)
    if counters := dict.fromkeys(_WAITS_FOR[word] for word in words if word in _WAITS_FOR):
        return " + ".join(counters) + " wait"
    return words[0] if words else "wait"


def waited_for(sites: Sequence[Site], executed: Sequence[int], arch: str) -> dict[int, list[int]]:
    """Worked out from the counters, because newer decoders leave it out and older ones name no execution."""
    if not arch:
        return {}
    tracker: WaitTracker[int] = WaitTracker(find_arch(arch))
    counted = {
        index: parse_instruction(sites[index].text)
        for index in set(executed)
        if sites[index].kind in ("memory", "lds", "wait", "other")
    }
    steps = ((at, tracker.step(counted[index], at)) for at, index in enumerate(executed) if index in counted)
    return {at: sorted(set(finished)) for at, finished in steps if finished}
