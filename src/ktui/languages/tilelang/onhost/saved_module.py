"""Saves the lowered module that the simulator searches, and loads it for the same kernel on other lines."""

import json
from collections.abc import Sequence

from tilelang import tvm

from ktui.languages.tilelang.onhost.simulator.stages import AfterPass


def save_module(module: AfterPass, file: str | None, lines: Sequence[int]) -> str:
    """`lines` are those of the kernel's fingerprint. It raises if a node has no serial form."""
    graph = tvm.ir.save_json(tvm.runtime.convert(list(module.functions.values())))
    head = [module.name, module.occurrence, list(module.functions), sorted(module.done), file, lines]
    return f"{json.dumps(head)}\n{graph}"


def load_module(text: str, file: str | None, lines: Sequence[int]) -> AfterPass:
    head, graph = map(json.loads, text.split("\n", 1))
    name, occurrence, names, done, old_file, old_lines = head
    nodes, moves = graph["nodes"], dict(zip(old_lines, lines, strict=True))
    for span in (node["data"] for node in nodes if node["type"] == "ir.Span"):
        if nodes[span["source_name"]].get("data") == old_file:
            span["line"] = span["end_line"] = moves[span["line"]]
    for node in nodes:
        if node["type"] == "ir.SourceName" and node["data"] == old_file:
            node["data"] = file
    functions = dict(zip(names, tvm.ir.load_json(json.dumps(graph)), strict=True))
    return AfterPass(name, occurrence, functions, frozenset(done))
