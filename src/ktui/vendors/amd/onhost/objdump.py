"""Disassembles with llvm-objdump, for a host whose LLVM has no shared library, as in most ROCm releases."""

import re
import struct
import tempfile
from itertools import accumulate

from ktui.vendors.amd.onhost.misdecoded import Decoded
from ktui.worker.core.context import JobContext, JobError
from ktui.worker.jobs.commands import run_logged

_ANY_MACHINE = 0x2C
"""An ELF header must name one, though --mcpu overrides it."""
_UNDECODED = re.compile(r"^\.|/\*(?!v)")
_WORDS = re.compile(r"[0-9A-F]{12}:((?: [0-9A-F]{8})+)(?!\w)")
_REAL_REGISTERS = re.compile(r" /\*v[\d:\[\]]+\*/")


class Objdump:
    def __init__(self, context: JobContext, program: str, processor: str, features: str) -> None:
        self._context = context
        self._argv = [
            program,
            "-d",
            "-z",
            f"--mcpu={processor}",
            *([f"--mattr={features}"] if features else []),
        ]

    def __call__(self, code: bytes) -> Decoded:
        whole = len(code) - len(code) % 4
        with tempfile.NamedTemporaryFile(prefix="ktui-", suffix=".o") as file:
            file.write(_wrap(code[:whole]))
            file.flush()
            done = run_logged(self._context, [*self._argv, file.name])
        sizes, texts = read_listing(done.stdout.decode(errors="replace"))
        if sum(sizes) != whole:
            reason = done.stderr.decode(errors="replace").strip()[:300]
            raise JobError(
                "unavailable", f"{self._argv[0]} failed: {reason}", "Install a newer LLVM or ROCm."
            )
        return (sizes, texts) if whole == len(code) else ([*sizes, len(code) - whole], [*texts, ""])


def read_listing(output: str) -> Decoded:
    sizes, texts = [], []
    for line in output.split("\n"):
        text, _, comment = line.partition("// ")
        if line.startswith("\t") and (words := _WORDS.match(comment)):
            sizes.append(4 * words[1].count(" "))
            text = text.strip()
            texts.append("" if _UNDECODED.search(text) else _REAL_REGISTERS.sub("", text))
    return sizes, texts


def _wrap(code: bytes) -> bytes:
    """The least ELF file that holds some code."""
    names = b"\0.text\0".ljust(8, b"\0")
    code_at, names_at, headers_at = accumulate((64, len(code) + -len(code) % 8, len(names)))
    header = struct.pack("<HHIQQQIHHHHHH", 1, 224, 1, 0, 0, headers_at, _ANY_MACHINE, 64, 0, 0, 64, 3, 2)
    section = struct.Struct("<IIQQQQ24x")
    sections = section.pack(1, 1, 6, 0, code_at, len(code)) + section.pack(0, 3, 0, 0, names_at, len(names))
    start = b"\x7fELF\2\1\1\x40\3".ljust(16, b"\0") + header + code
    return start.ljust(names_at, b"\0") + names + bytes(64) + sections
