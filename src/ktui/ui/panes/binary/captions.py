"""What is said around an object: its title, the chosen function's card, and the chosen byte's line."""

from collections.abc import Mapping
from dataclasses import replace

from ktui.formats.blob import Blob
from ktui.model.binary import Function
from ktui.model.text import Span, format_bytes, plural
from ktui.ui.panes.binary.summary import Card, keep_end, name_spans
from ktui.ui.widgets.lines import span_width
from ktui.workbench.binary.files import BinaryObject
from ktui.workbench.binary.launches import Trial
from ktui.workbench.binary.opened import Opened
from ktui.workbench.binary.survey import mix_parts

_PACKED_SUFFIXES = (".xz", ".gz", ".bz2", ".zst", ".zip", ".tar", ".tgz")
_BYTES_IN_CAPTION = 16


def object_title(subject: BinaryObject, width: int, target_key: str) -> str:
    count = len(subject.file.members)
    facts = f" · {subject.target}" + (
        f" ({subject.index + 1} of {count}, {target_key} chooses)" if count > 1 else ""
    )
    return keep_end(subject.file.location.name, width - len(facts)) + facts


def describe_function(
    card: Card,
    opened: Opened,
    function: Function | None,
    readable: Mapping[str, str],
    mix: Mapping[str, int] | None,
) -> None:
    subject = opened.subject
    if function is None or subject.code is None:
        what = subject.target if subject.code or subject.bundles else "Not a code object"
        facts = f" · {format_bytes(subject.blob.size)}"
        if subject.file.location.name.lower().endswith(_PACKED_SUFFIXES):
            facts += " · unpack it to open what it holds"
        card.show(
            [(what, "heading"), (facts, "")], [[(subject.file.note, "warning")]] if subject.file.note else []
        )
        return
    title = name_spans(function.name, readable, "heading")
    if len(opened.functions) > 1:
        peers, noun = (opened.kernels, "kernel") if function.usage else (opened.functions, "function")
        title.insert(0, (f"{plural(len(peers), noun)} ▸ ", "muted"))
    if opened.trial != Trial():
        title.append((" · with the figures that you gave", "warning"))
    size: list[Span] = [(f"{format_bytes(function.size)} of code", "")]
    if kernel := opened.kernels.get(function):
        card.show_kernel(title, replace(kernel, mix=mix), subject.code.terms, size)
    else:
        card.show(title, mix_parts(mix) if mix else [size])


def byte_caption(blob: Blob, lit: range, names: list[str], width: int, with_bytes: bool) -> list[Span]:
    """`names` are of what holds the byte, the outermost first. Those are the first to give way."""
    if not blob.size:
        return [("The file is empty.", "muted")]
    size = blob.available(lit.start, lit.stop - lit.start)
    spans: list[Span] = [(f"{lit.start:#x}", "strong"), (f"+{size}" if size > 1 else "", "muted"), ("  ", "")]
    if with_bytes and 0 < size <= _BYTES_IN_CAPTION:
        spans.append((f"{blob.read(lit.start, size).hex(' ', -4)}  ", "number"))
    room = width // 4
    names = [*(name if len(name) <= room else f"{name[: room - 1]}…" for name in names[:-1]), names[-1]]
    while len(names) > 2 and span_width(spans) + len(" ▸ ".join(names)) >= width:
        del names[0]
    return [*spans, (" ▸ ".join(names), "")]
