"""Splits AMDGPU machine code into instructions with LLVM. A job, because LLVM can end its process."""

import ctypes
import faulthandler
import glob
import os
import re
import resource
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ktui.vendors.amd.onhost.misdecoded import Decoded, Repairer
from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext, JobError

_TRIPLE = b"amdgcn-amd-amdhsa"
_WHEEL = "rocm/llvm/librocmllvm.so"
_WHEEL_VERSION = 22
_EXEC = b"\x7e"
_FOLDERS = ("$ROCM_PATH/llvm/lib", "/opt/rocm*/llvm/lib", "/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib")


@dataclass(frozen=True)
class Piece:
    code: bytes
    features: str


@dataclass(frozen=True)
class DecodedPiece:
    sizes: bytes
    text: bytes
    """It has a line for each instruction."""
    repaired: list[int]


@job
def decode(
    context: JobContext,
    processor: str,
    pieces: list[Piece],
    library: str | None = None,
    objdump: str | None = None,
    guarded: bool = False,
) -> list[DecodedPiece]:
    llvm = None if objdump else _load(library)
    decoders: dict[str, Callable[[bytes], Decoded]] = {}
    results = []
    for number, piece in enumerate(pieces):
        features = piece.features
        if features not in decoders:
            decoders[features] = (
                (_GuardedLibrary if guarded else _Library)(llvm, processor, features)
                if llvm
                else _objdump(context, str(objdump), processor, features)
            )
        repaired: list[int] = []
        if processor.startswith("gfx125"):
            (sizes, texts), repaired = Repairer(decoders[features]).decode(piece.code)
        else:
            sizes, texts = decoders[features](piece.code)
        results.append(DecodedPiece(bytes(sizes), "\n".join(texts).encode(), repaired))
        if number % 16 == 15:
            context.progress("Disassembling", number / len(pieces))
    return results


def _objdump(context: JobContext, program: str, processor: str, features: str) -> Callable[[bytes], Decoded]:
    # Every job compiles what it imports, and most never need this.
    from ktui.vendors.amd.onhost.objdump import Objdump

    return Objdump(context, program, processor, features)


def _load(configured: str | None) -> Any:
    """The host's own LLVM, unless it is older than the wheel's and so knows fewer instructions."""
    found = [
        (int(version[0]), path)
        for folder in _FOLDERS
        for path in glob.glob(os.path.join(os.path.expandvars(folder), "libLLVM*.so*"))
        if (version := re.search(r"\d+", os.path.basename(path))) and int(version[0]) >= _WHEEL_VERSION
    ]
    wheels = [os.path.join(site, _WHEEL) for site in sys.path]
    for path in [configured] if configured else [*(path for _, path in sorted(found, reverse=True)), *wheels]:
        try:
            llvm = ctypes.CDLL(path)
            for part in ("TargetInfo", "TargetMC", "Disassembler"):
                getattr(llvm, f"LLVMInitializeAMDGPU{part}")()
        except (OSError, AttributeError):
            continue
        llvm.LLVMCreateDisasmCPUFeatures.restype = ctypes.c_void_p
        pointer, size = ctypes.c_void_p, ctypes.c_uint64
        llvm.LLVMDisasmInstruction.argtypes = [pointer, pointer, size, size, pointer, ctypes.c_size_t]
        return llvm
    places = (configured,) if configured else (*_FOLDERS, f"site-packages/{_WHEEL}")
    raise JobError("unavailable", "No LLVM library with AMDGPU support was found.", looked_in=places)


class _Library:
    def __init__(self, llvm: Any, processor: str, features: str) -> None:
        def create(features: str) -> int:
            names = (_TRIPLE, processor.encode(), features.strip(",").encode())
            return int(llvm.LLVMCreateDisasmCPUFeatures(*names, None, 0, None, None))

        self._step = llvm.LLVMDisasmInstruction
        self._handle = create(features)
        # 16-bit halves of registers, such as v4.l, decode only in this mode.
        true16 = re.match(r"gfx1[12]", processor)
        self._true16_handle = create(f"{features},+real-true16") if true16 else None
        self._short_prefixes = (0x35,) if processor.startswith(("gfx8", "gfx9")) else (0x32, 0x33)
        self._seen: dict[bytes, str] = {}

    def __call__(self, code: bytes) -> Decoded:
        found = list(self._instructions(code, 0))
        return [size for size, _ in found], [text for _, text in found]

    def _instructions(self, code: bytes, position: int) -> Iterator[tuple[int, str]]:
        buffer, output = ctypes.create_string_buffer(code), ctypes.create_string_buffer(1024)
        start, end = ctypes.addressof(buffer), len(code)
        step, handle, seen = self._step, self._handle, self._seen
        while position < end:
            # A first word that is a whole instruction once is one every time.
            size, text = 4, seen.get(code[position : position + 4])
            if text is None:
                size = step(handle, start + position, end - position, 0, output, 1024)
                size = size or self._second_try(code[position : position + 32], output)
                text = " ".join(output.value.decode(errors="replace").split()) if size else ""
                text = "" if "/*" in text else text  # LLVM's remark on an operand that cannot be.
                if size == 4:
                    seen[code[position : position + 4]] = text
                size = size or self._least_size(code[position : position + 8])
            yield size, text
            position += size

    def _second_try(self, window: bytes, output: "ctypes.Array[ctypes.c_char]") -> int:
        if self._true16_handle and (
            size := self._step(self._true16_handle, window, len(window), 0, output, 1024)
        ):
            return int(size)
        # v_cmpx writes EXEC whatever its destination field holds, but LLVM's C interface wants EXEC there.
        size = self._step(self._handle, _EXEC + window[1:], len(window), 0, output, 1024)
        return int(size) if output.value.lstrip().startswith(b"v_cmpx") else 0

    def _least_size(self, window: bytes) -> int:
        """Skipping one word of a two-word encoding would show its second as an instruction."""
        if len(window) == 8 and window[3] >= 0xC0 and window[3] >> 2 not in self._short_prefixes:
            return 8
        return min(4, len(window))


class _GuardedLibrary(_Library):
    """Some words that are no instruction crash LLVM. A child decodes until it dies, and the next goes on."""

    def __call__(self, code: bytes) -> Decoded:
        sizes, texts, position = [], [], 0
        while position < len(code):
            for line in self._until_crash(code, position):
                size, _, text = line.partition(" ")
                sizes.append(int(size))
                texts.append(text)
                position += int(size)
            if position < len(code):
                sizes.append(self._least_size(code[position : position + 8]))
                texts.append("")
                position += sizes[-1]
        return sizes, texts

    def _until_crash(self, code: bytes, position: int) -> list[str]:
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                faulthandler.disable()
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                for size, text in self._instructions(code, position):
                    os.write(writing, f"{size} {text}\n".encode())
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading, encoding="utf-8") as pipe:
            lines = pipe.read().split("\n")[:-1]
        os.waitpid(child, 0)
        return lines
