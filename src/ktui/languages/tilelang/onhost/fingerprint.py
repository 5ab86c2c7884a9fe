"""Sums up all of a kernel that TileLang's passes make use of: its IR and its settings."""

import json
import re
from typing import Any

from tilelang import tvm
from tilelang.ir import get_prim_func_span, span_to_location

from ktui.languages.tilelang.onhost.program import TileProgram
from ktui.worker.run.adapter.kernel import Fingerprint

# With these, lowering writes or prints something, which a stored one would not.
_SIDE_EFFECTS = re.compile(r"dump|print|visual|profil|trace|diff", re.IGNORECASE)


def fingerprint(program: TileProgram) -> Fingerprint | None:
    config = program.config
    if any(value and _SIDE_EFFECTS.search(name) for name, value in config.items()):
        return None
    try:
        # Unlike its printed form, this has every field of every node.
        graph = json.loads(tvm.ir.save_json(program.func))
    except Exception:
        # It holds something with no serial form, such as a Python function.
        return None
    file = (span_to_location(get_prim_func_span(program.func)) or (None,))[0]
    lines = _number_lines(graph["nodes"], file)
    settings = [repr(sorted(config.items())), program.out_idx, program.execution_backend]
    return Fingerprint(json.dumps([graph, settings]), lines)


def _number_lines(nodes: list[dict[str, Any]], file: str | None) -> tuple[int, ...]:
    """Returns the kernel's lines in `file`, and puts in each span its line's place among them.

    A line of any other file is only ever shown as the library's, so it is left out.
    """
    spans = [node["data"] for node in nodes if node["type"] == "ir.Span"]
    is_own = [nodes[span["source_name"]].get("data") == file for span in spans]
    lines = sorted({span["line"] for span, own in zip(spans, is_own, strict=True) if own})
    places = {line: place for place, line in enumerate(lines, 1)}
    for span, own in zip(spans, is_own, strict=True):
        span["line"] = span["end_line"] = places[span["line"]] if own else 0
    for node in nodes:
        # A project's copy on a host has another path for each link.
        if node["type"] == "ir.SourceName":
            node["data"] = node["data"] == file
    return tuple(lines)
