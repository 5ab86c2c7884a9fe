"""Compiles a `.cu` file with nvcc."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from ktui.languages.cuda.onhost.cpp import CppCompiler, DeviceCode, DeviceFunction
from ktui.languages.cuda.onhost.ptx import Entry, Module
from ktui.model.kernel import Binary, Resources
from ktui.vendors.nvidia.onhost.injection import InjectedRecorder
from ktui.worker.program.compiler import CompileError
from ktui.worker.program.launches import LaunchRecorder

_ENTRY_REPORT = re.compile(r"^ptxas info *: Compiling entry function '(\S+)'", re.MULTILINE)
_PTX_ROW = re.compile(r"^ptxas .*\.ptx, line (\d+); error", re.MULTILINE)
_TOO_LARGE = re.compile(r"uses too much|[Rr]egister allocation failed|Insufficient registers")


class Nvcc(CppCompiler):
    name = "nvcc"
    language_flag = "cu"
    target_prefix = "sm_"
    flag_variables = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
    libraries: ClassVar[Mapping[str, str]] = {
        "cuda.h": "cuda",
        "cublas_v2.h": "cublas",
        "cublas.h": "cublas",
        "cublasLt.h": "cublasLt",
        "cudnn.h": "cudnn",
        "cufft.h": "cufft",
        "curand.h": "curand",
        "cusolverDn.h": "cusolver",
        "cusparse.h": "cusparse",
        "nccl.h": "nccl",
        "nvml.h": "nvidia-ml",
        "nvrtc.h": "nvrtc",
    }

    def device_arguments(self, folder: str) -> list[str]:
        kept = ["--keep", "--keep-dir", folder, "-o", f"{folder}/device.cubin"]
        return ["-cubin", *self.program_arguments(for_debugger=False), "-Xptxas", "-v", *kept]

    def program_arguments(self, for_debugger: bool) -> list[str]:
        """`-arch=sm_90a` would also compile for plain sm_90, which lacks that target's own instructions."""
        target = f"-gencode=arch={self.target.replace('sm_', 'compute_')},code={self.target}"
        if {"-G", "--device-debug"} & {*self.unit.flags.words()}:
            return [target, "-g"] if for_debugger else [target]
        return [target, "-g", "-G"] if for_debugger else [target, "-lineinfo"]

    def read_device_code(self, folder: str, log: str) -> DeviceCode:
        module, reports = _module_in(folder), _reports(log)
        functions = [
            DeviceFunction(
                one.symbol, one.file, one.line, one.code, _resources(one, reports.get(one.symbol, ""))
            )
            for one in module.entries()
        ]
        binary = Binary(Path(folder, "device.cubin").read_bytes(), ".cubin", self.name)
        return DeviceCode(functions, binary, module.version)

    def explain(self, error: CompileError, folder: str) -> CompileError:
        """ptxas names a row of the PTX, or a kernel."""
        failure = error.failure
        if not failure.message.startswith("ptxas"):
            return error
        module = _module_in(folder)
        named = (one for one in module.entries() if f"'{one.symbol}'" in failure.message)
        if (row := _PTX_ROW.search(failure.detail)) and (place := module.place_of(int(row[1]))):
            failure = replace(failure, file=place[0], line=place[1])
        elif entry := next(named, None):
            failure = replace(failure, file=entry.file, line=entry.line)
        return CompileError(failure, error.files, fits=not _TOO_LARGE.search(failure.message))

    def recorder(self) -> LaunchRecorder:
        return InjectedRecorder(
            self.context, self.program, self.unit.flags.host_compiler, self.request.scratch
        )


def _module_in(folder: str) -> Module:
    return Module("".join(path.read_text("utf-8", "surrogateescape") for path in Path(folder).glob("*.ptx")))


def _reports(log: str) -> dict[str, str]:
    """Returns what ptxas says of each kernel, and of the functions that it calls."""
    parts = _ENTRY_REPORT.split(log)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def _resources(entry: Entry, report: str) -> Resources:
    def figures(words: str) -> list[int]:
        return [int(found) for found in re.findall(rf"(\d+) {words}", report)]

    if not figures("registers"):
        return Resources(max_threads=entry.max_threads)
    shared = sum(figures("bytes smem"))
    return Resources(
        shared_bytes=shared,
        registers=figures("registers")[0],
        spill_bytes=sum(figures("bytes spill stores")),
        memory_bytes={"shared": shared},
        stack_bytes=max(figures("bytes (?:stack frame|cumulative stack size)"), default=None),
        max_threads=entry.max_threads,
    )


COMPILER = Nvcc
