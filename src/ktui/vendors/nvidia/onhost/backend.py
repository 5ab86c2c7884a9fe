"""Builds a cubin from TileLang's CUDA source, inside the script's process."""

import contextlib
import ctypes
import glob
import os
import re
import socket
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from ktui.vendors.nvidia.onhost.nvrtc_server import SOCKET
from ktui.worker.core import wire
from ktui.worker.jobs.commands import run_logged
from ktui.worker.tilelang.backend import Backend, CompilerMissingError

_SOURCE_WARNING = re.compile(r"^(?:\S*/)?kernel\.cu\((\d+)\): warning[^:]*: (.*)", re.MULTILINE)
_PTXAS_WARNING = re.compile(r"^ptxas (?:warning *: |info *: (?=\(C\d+\)))(.*)", re.MULTILINE)
_UNUSED = re.compile(r"never (?:referenced|used)")
_SERVER_START_SECONDS = 5
_NVML_INSUFFICIENT_SIZE = 7
_PRINTF_FIFO_LIMIT = 1
# Declares what TileLang's headers take from the C++ library, which NVRTC lacks.
_NVRTC_PRELUDE = "--pre-include=tl_templates/cuda/nvrtc_std.h"


class CudaBackend(Backend):
    def __init__(self, kind: str, nvrtc_folder: str | None = None) -> None:
        super().__init__(kind, suffix=".cubin")
        self._nvrtc_folder = nvrtc_folder

    def build(self, source: str, target: Any, config: dict[str, Any], default: Any) -> dict[str, Any]:
        from tilelang.contrib import nvcc

        options = [
            *nvcc.default_compile_options(config.get("tl.device_compile_flags")),
            f"--gpu-architecture=sm_{nvcc.get_target_arch_and_code(target)[0]}",
            "-lineinfo",
            "--ptxas-options=--verbose",
        ]
        if config.get("tl.enable_fast_math"):
            options.append("--use_fast_math")
        if (level := config.get("tl.ptxas_register_usage_level")) is not None:
            options.append(f"--ptxas-options=--register-usage-level={int(level)}")
        built = self._compile(source, options, config.get("tl.cuda_compiler"))
        log = built["log"]
        return {
            "data": built["cubin"],
            "suffix": self.suffix,
            "compiler": built["compiler"],
            "listings": {"PTX": built["ptx"]},
            "registers": max(map(int, re.findall(r"Used (\d+) registers", log)), default=None),
            "spill_bytes": max(map(int, re.findall(r"(\d+) bytes spill stores", log)), default=None),
            "warnings": _warnings(log),
        }

    def make_room_for_prints(self) -> None:
        with contextlib.suppress(OSError):
            ctypes.CDLL("libcuda.so.1").cuCtxSetLimit(_PRINTF_FIFO_LIMIT, ctypes.c_size_t(2**29))

    def device_is_shared(self) -> bool:
        return _processes_on_device() > 1 or super().device_is_shared()

    def _compile(self, source: str, options: list[str], asked: str | None) -> dict[str, Any]:
        """A compiler that the script names is the only one tried. Otherwise the faster NVRTC goes first."""
        if asked not in (None, "nvcc", "nvrtc"):
            raise ValueError(f"Unsupported CUDA compiler {asked!r}; expected 'nvcc' or 'nvrtc'")
        if asked == "nvcc":
            return self._with_nvcc(source, options, None)
        built = self._with_nvrtc(source, options)
        if "cubin" in built:
            return built
        if asked is None:
            return self._with_nvcc(source, options, built)
        if built.get("missing"):
            raise CompilerMissingError(
                "tl.cuda_compiler asks for NVRTC. Install cuda-bindings and nvidia-cuda-nvrtc."
            )
        raise RuntimeError(_first_error(built["log"]))

    def _with_nvrtc(self, source: str, options: list[str]) -> dict[str, Any]:
        if self._nvrtc_folder is None:
            return {"missing": True}
        options = [
            *options,
            *(f"-I{folder}" for folder in _toolkit_headers()),
            "-default-device",
            _NVRTC_PRELUDE,
        ]
        argv, started = ["nvrtc", *options, "kernel.cu"], time.monotonic()
        try:
            with (
                self._connect(self._nvrtc_folder) as server,
                open(server.detach(), "r+b", buffering=0) as stream,
            ):
                self.context.emit("command", argv=argv)
                wire.write(stream, {"source": source, "options": options})
                reply = wire.read(stream) or {"log": "NVRTC crashed."}
        except OSError as error:
            return {"log": f"its server failed: {error}"}
        self.context.emit(
            "command", argv=argv, status=int("cubin" not in reply), seconds=time.monotonic() - started
        )
        return reply

    @staticmethod
    def _connect(folder: str) -> socket.socket:
        deadline = time.monotonic() + _SERVER_START_SECONDS
        while not os.path.exists(f"{folder}/{SOCKET}") and time.monotonic() < deadline:
            time.sleep(0.02)
        server, descriptor = socket.socket(socket.AF_UNIX), os.open(folder, os.O_RDONLY)
        try:
            server.connect(f"/proc/self/fd/{descriptor}/{SOCKET}")  # Short, whatever the folder's path is.
        finally:
            os.close(descriptor)
        return server

    def _with_nvcc(self, source: str, options: list[str], nvrtc: dict[str, Any] | None) -> dict[str, Any]:
        """`nvrtc` is that compiler's failure, if it was tried."""
        from tilelang.contrib import nvcc

        program = ""
        with contextlib.suppress(RuntimeError):
            program = nvcc.get_nvcc_compiler()
        if not os.access(program, os.X_OK):
            if nvrtc is None or nvrtc.get("missing") or "cannot open source file" in nvrtc["log"]:
                raise CompilerMissingError(
                    "No CUDA compiler with its headers was found. Install the CUDA toolkit, or set CUDA_HOME."
                )
            raise RuntimeError(_first_error(nvrtc["log"]))
        with tempfile.TemporaryDirectory(
            dir=self._nvrtc_folder if os.path.isdir(self._nvrtc_folder or "") else None
        ) as folder:
            Path(folder, "kernel.cu").write_text(source, encoding="utf-8")
            argv = [program, "--cubin", "-O3", "--keep", *options, "-o", "out.cubin", "kernel.cu"]
            done = run_logged(self.context, argv, cwd=folder)
            log = (done.stdout + done.stderr).decode(errors="replace")
            if done.returncode:
                raise RuntimeError(_first_error(log))
            ptx = "".join(
                Path(path).read_text(encoding="utf-8") for path in glob.glob(f"{glob.escape(folder)}/*.ptx")
            )
            return {
                "cubin": Path(folder, "out.cubin").read_bytes(),
                "ptx": ptx,
                "log": log,
                "compiler": "nvcc" if nvrtc is None else f"nvcc ({_why_not(nvrtc)})",
            }


def _toolkit_headers() -> list[str]:
    """nvcc finds these by itself, also when it is a wrapper script that misleads TileLang."""
    from tilelang.env import CUDA_HOME

    wheels = (home for entry in sys.path for home in glob.glob(f"{glob.escape(entry)}/nvidia/cu[0-9]*"))
    for home in (CUDA_HOME, "/usr/local/cuda", *wheels):
        for folder in (f"{home}/include", *glob.glob(f"{home}/targets/*/include")):
            if os.path.exists(f"{folder}/vector_types.h"):
                return [path for path in (folder, f"{folder}/cccl") if os.path.isdir(path)]
    return []


def _why_not(nvrtc: dict[str, Any]) -> str:
    if nvrtc.get("missing"):
        return "NVRTC is not installed there"
    return f"NVRTC: {_first_error(nvrtc['log']).splitlines()[0][-200:]}"


def _warnings(log: str) -> list[tuple[str, int | None]]:
    """Those about the kernel, and not about TileLang's headers or the variables that it leaves unused."""
    found = [
        (message, int(row)) for row, message in _SOURCE_WARNING.findall(log) if not _UNUSED.search(message)
    ]
    return [*found, *((f"ptxas: {message}", None) for message in _PTXAS_WARNING.findall(log))]


def _first_error(log: str) -> str:
    return next((f"{line}\n\n{log}" for line in log.splitlines() if "error" in line), log)


def _processes_on_device() -> int:
    """Counted, not compared by pid: in a container the driver's pids are not ours."""
    import torch

    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        uuid = f"GPU-{torch.cuda.get_device_properties(torch.cuda.current_device()).uuid}"
        handle, count = ctypes.c_void_p(), ctypes.c_uint(0)
        if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(handle)):
            return 0
        status = nvml.nvmlDeviceGetComputeRunningProcesses_v3(handle, ctypes.byref(count), None)
    except (OSError, AttributeError):
        return 0
    return count.value if status == _NVML_INSUFFICIENT_SIZE else 0
