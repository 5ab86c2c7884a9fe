"""Machine code to text."""

from collections.abc import Sequence
from typing import NamedTuple

from ktui.hosts.host import Host
from ktui.model.errors import JobCrashedError, UnavailableError
from ktui.model.task import Task
from ktui.vendors.amd.onhost import disassembler
from ktui.vendors.amd.processors import Processor

LIBRARY_SETTING = "libLLVM"
_SECONDS = 600


class Decoded(NamedTuple):
    sizes: bytes
    texts: list[str]
    """Empty for what does not decode. Branches hold numbers."""
    repaired: frozenset[int]
    """The offsets of instructions that LLVM reads only with their unused bits changed."""


def decode(
    host: Host, processor: Processor, pieces: Sequence[tuple[bytes, int]], task: Task
) -> list[Decoded]:
    """Each piece is some code and its wave size."""
    wanted = [
        disassembler.Piece(code, "" if wave_size == processor.wave_size else f"+wavefrontsize{wave_size}")
        for code, wave_size in pieces
    ]

    def call(objdump: str | None = None, guarded: bool = False) -> list[disassembler.DecodedPiece]:
        library = host.tool_paths.get(LIBRARY_SETTING)
        job = disassembler.decode(processor.llvm_name, wanted, library, objdump, guarded)
        return host.call(job, task=task, timeout=_SECONDS)

    try:
        try:
            results = call()
        except JobCrashedError:
            results = call(guarded=True)
    except (UnavailableError, JobCrashedError) as failure:
        results = call(objdump=_objdump(host, failure, task))
    return [
        Decoded(
            piece.sizes, piece.text.decode().split("\n") if piece.sizes else [], frozenset(piece.repaired)
        )
        for piece in results
    ]


def _objdump(host: Host, failure: UnavailableError | JobCrashedError, task: Task) -> str:
    from ktui.hosts.tools import require_tool
    from ktui.vendors.amd.tools import LLVM_OBJDUMP

    try:
        return require_tool(host, LLVM_OBJDUMP, task)
    except UnavailableError as missing:
        raise UnavailableError(
            f"No AMDGPU disassembler works on {host.name}. {failure.cause} {missing.cause}",
            "Run `pip install rocm-llvm-python` (x86-64 Linux), or install LLVM 22 or ROCm.",
            (*failure.looked_in, *missing.looked_in),
        ) from failure
