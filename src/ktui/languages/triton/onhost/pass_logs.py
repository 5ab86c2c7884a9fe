"""Reads what MLIR and LLVM print around their passes."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ktui.languages.triton.onhost import printouts
from ktui.model.passes import UNPRINTED
from ktui.model.run_events import Printout

HEADING = re.compile(
    r"// -----// IR Dump (?P<when>Before|After) (?P<title>.+?)(?P<failed> Failed)?"
    r"(?: \((?P<flag>[\w-]+)[^)\n]*\)|: (?P<newer_flag>[\w-]+)(?:\{.*\})?)"
    r"(?: \('(?P<operation>[\w.]+)' operation.*\))? //----- //$"
    r"|^(?P<mark>[;#] )?\*\*\* IR Dump (?P<side>Before|After)"
    r" (?P<name>.+?)(?: on (?P<subject>.+?))? \*\*\*:?$",
    re.MULTILINE,
)
_KERNEL = re.compile(
    r"tt\.func public @(\w+)|^define .*_kernel void @(\w+)|llvm\.func @(\w+).*kernel", re.MULTILINE
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_MLIR_START = re.compile(r"^(?:#\w+ = |module\b)", re.MULTILINE)
_FUNCTION_NAME = re.compile(r"@[^(]*")
_MACHINE_CODE = re.compile(
    r"^# Machine code for function .*?^# End machine code.*?$", re.MULTILINE | re.DOTALL
)
_MACHINE_LOCATION = re.compile(r",? debug-location !\d+.*")
_UNKNOWN = Printout(
    "The log has only the IR before each pass, so it lacks the last one's result.", syntax=UNPRINTED
)

Change = tuple[str, Printout, Printout | None]
"""A pass's name, its input, and its output unless it failed."""


@dataclass(frozen=True)
class Dump:
    name: str
    when: str
    """`Before`, `After` or `Failed`."""
    syntax: Literal["mlir", "module", "functions", "machine"]
    text: str


@dataclass
class Log:
    """The dumps of one compilation."""

    kernel: str
    dumps: list[Dump] = field(default_factory=list)


def cleaned(text: str) -> str:
    """A log that was copied from a terminal has its colours, and may have padded rows."""
    return "\n".join(row.rstrip() for row in _COLOUR.sub("", text).replace("\xa0", " ").split("\n"))


def split(text: str) -> list[Log]:
    logs: list[Log] = []
    for dump in _dumps(cleaned(text)):
        found = _KERNEL.search(dump.text)
        kernel = found[found.lastindex or 0] if found else None
        if not logs or kernel not in (None, logs[-1].kernel) or _starts_anew(logs[-1].dumps, dump):
            logs.append(Log(kernel or "module"))
        logs[-1].dumps.append(dump)
    return logs


def changes(log: Log, file: str | None) -> Iterator[Change]:
    functions: dict[str, str] = {}

    @functools.lru_cache(maxsize=1)
    def printed(syntax: str, text: str) -> Printout:
        if syntax == "mlir":
            return printouts.of_mlir(text, file)
        if syntax == "machine":
            return Printout(_MACHINE_LOCATION.sub("", text), syntax="machine IR")
        if syntax == "module":
            functions.clear()
        functions.update({_FUNCTION_NAME.findall(one)[0]: one for one in printouts.llvm_functions(text)})
        return printouts.of_llvm_functions(functions.values(), text, file)

    last: Printout | None = None
    started = ""
    for dump in log.dumps:
        now = printed(dump.syntax, dump.text)
        if started and last and (dump.when == "Before" or dump.name != started):
            yield started, last, now
        if dump.when == "Failed":
            yield dump.name, last or now, None
        elif dump.when == "After":
            yield dump.name, last or now, now
        started, last = dump.name if dump.when == "Before" else "", now
    if started and last:
        yield started, last, _UNKNOWN


def _dumps(text: str) -> Iterator[Dump]:
    """A pass that runs inside another, or on one loop, is left out: its work shows in the next dump."""
    headings = list(HEADING.finditer(text))
    for heading, end in zip(headings, [*(one.start() for one in headings[1:]), len(text)], strict=False):
        body = text[heading.end() : end]
        if heading["when"]:
            if heading["operation"] in (None, "builtin.module") and (module := _module_in(body)):
                yield Dump(
                    heading["flag"] or heading["newer_flag"],
                    "Failed" if heading["failed"] else heading["when"],
                    "mlir",
                    module,
                )
        elif heading["mark"] == "# ":
            if code := _MACHINE_CODE.search(body):
                yield Dump(heading["name"], heading["side"], "machine", code[0])
        elif "AnalysisPass<" not in heading["name"] and printouts.llvm_functions(body):
            is_whole = heading["subject"] == "[module]"
            yield Dump(heading["name"], heading["side"], "module" if is_whole else "functions", body)


def _module_in(body: str) -> str:
    """A script's own output may lie around it, and the pipeliner's own dumps may follow."""
    body = body.partition("\n// -----//")[0]
    start, end = _MLIR_START.search(body), body.rfind("\n}")
    if start is None or end < 0:
        return ""
    last, *rest = body[end + 1 :].split("\n")
    return "\n".join([body[start.start() : end], last, *(row for row in rest if row.startswith("#"))])


def _starts_anew(earlier: Sequence[Dump], dump: Dump) -> bool:
    """Triton inlines first, and LLVM runs its first pass only once."""
    last = earlier[-1]
    if dump.syntax != "mlir":
        first = next((one for one in earlier if one.syntax != "mlir"), None)
        return first is not None and (first.name, first.when, "module") == (dump.name, dump.when, dump.syntax)
    was_lower = last.syntax != "mlir" or "llvm.return" in last.text
    return dump.name == "inline" != last.name or (was_lower and "llvm.return" not in dump.text)
