"""AMDGPU instructions as sites of a timeline."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from ktui.model.binary import Listing
from ktui.model.timeline import MATRIX_PIPE, Array, Events, Kind, Site
from ktui.vendors.amd.isa import WaitTracker, classify, find_arch, parse_instruction

_PIPES = {
    "scalar": "SALU",
    "vector": "VALU",
    "tensor": MATRIX_PIPE,
    "lds": "LDS",
    "branch": "BRANCH",
    "other": "MISC",
}
_LDS_OR_SCALAR = "LDS/scalar"
_PENDING = ("lgkmcnt", "LDS", "scalar load", "LDS + scalar load")
_RELATIVE_BRANCH = re.compile(r"s_c?branch\w* (-?\d{1,5})")
_WAIT_WORDS = re.compile(r"(?:vm|vs|lgkm|exp|load|store|ds|km|sample|bvh|async|tensor)cnt|barrier|nop|sleep")
_WAITS_FOR = {
    **dict.fromkeys(("vmcnt", "loadcnt", "samplecnt", "bvhcnt", "asynccnt", "tensorcnt"), "memory"),
    **dict.fromkeys(("vscnt", "storecnt"), "stores"),
    "lgkmcnt": _LDS_OR_SCALAR,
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


def with_waits_told_apart(sites: Sequence[Site], events: Events, wave_starts: Array) -> tuple[Site, ...]:
    """LDS and scalar loads share `lgkmcnt`. A wait is for those issued since it was last drained."""
    waits = np.array([_LDS_OR_SCALAR in site.cause for site in sites], bool)
    if not waits.any():
        return tuple(sites)
    issues = np.array([{"LDS": 1, "SMEM": 2}.get(site.pipe, 0) for site in sites], np.int8)
    drains = waits & np.array(["lgkmcnt(0)" in site.text for site in sites], bool)
    counted = np.flatnonzero((waits | (issues > 0)).take(events.site))
    site = events.site[counted]
    fresh = np.append(True, drains[site])
    fresh[counted.searchsorted(wave_starts)] = True
    at_waits, fresh_at = np.flatnonzero(waits[site]), np.flatnonzero(fresh)
    since = fresh_at[fresh_at.searchsorted(at_waits, "right") - 1]
    pending = np.zeros(len(at_waits), np.int64)
    for bit in (1, 2):
        issued = np.append(0, np.cumsum(issues[site] == bit))
        pending += bit * (issued[at_waits] > issued[since])
    # A wait is named by what it lost most time to, as the first turn of a loop may differ from the rest.
    lost = np.bincount(site[at_waits] * 4 + pending, events.stall[counted[at_waits]] + 1, 4 * len(sites))
    told = list(sites)
    for row, most in zip(
        np.flatnonzero(waits).tolist(), lost.reshape(-1, 4)[waits].argmax(axis=1), strict=True
    ):
        told[row] = sites[row]._replace(cause=sites[row].cause.replace(_LDS_OR_SCALAR, _PENDING[most]))
    return tuple(told)


def branch_targets(sites: Sequence[Site]) -> dict[int, int]:
    """A distance counts words from the next instruction, in 16 bits with a sign."""
    targets, function = {}, 0
    functions = [function := function + (site.heading and site.address is not None) for site in sites]
    # Each code object has addresses of its own.
    rows = {(functions[row], site.address): row for row, site in enumerate(sites) if not site.heading}
    for row, site in enumerate(sites):
        if site.address is not None and (branch := _RELATIVE_BRANCH.fullmatch(site.text)):
            words = (int(branch[1]) + 2**15) % 2**16 - 2**15
            if (target := rows.get((functions[row], site.address + 4 + 4 * words))) is not None:
                targets[row] = target
    return targets


def kernel_name(sites: Sequence[Site], first_site: int) -> str:
    """Returns the name of the function that holds a site."""
    headings = (site.text for site in reversed(sites[:first_site]) if site.heading)
    return next((text for text in headings if not text.startswith(".L") and not text.endswith(":")), "")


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
