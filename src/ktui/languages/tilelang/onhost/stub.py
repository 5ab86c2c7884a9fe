"""What a script gets in place of a kernel that is not built for a device."""

from collections.abc import Callable
from typing import Any

import tilelang
from tilelang.engine.lower import extrac_params

from ktui.languages.tilelang.onhost.kernel import TileLangKernel
from ktui.languages.tilelang.onhost.lowering import tvm_target_of
from ktui.worker.run.script_run import ScriptRun

_SAME_AS_THE_KERNELS = (
    "params",
    "prim_func",
    "target",
    "kernel_source",
    "get_kernel_source",
    "get_host_source",
)


class StubKernel(tilelang.JITKernel):  # type: ignore[misc]
    def __init__(self, kernel: TileLangKernel, launch: Callable[..., Any], run: ScriptRun) -> None:
        self._kernel = kernel
        self._run = run
        self.prim_func = kernel.program.func
        self.pass_configs = kernel.program.pass_configs
        self.execution_backend = kernel.program.execution_backend or "tvm_ffi"
        self.compile_flags = list(kernel.program.compile_flags) or None
        self.verbose = False
        self.torch_function = launch
        self.adapter = self.artifact = _BuiltParts(self, run)

    @property
    def target(self) -> Any:
        return tvm_target_of(self._kernel.target)

    @property
    def params(self) -> Any:
        return extrac_params(self.prim_func)

    @property
    def out_idx(self) -> list[int]:
        return list(self._kernel.returned)

    @property
    def kernel_source(self) -> str:
        self._run.builds.schedule.wait(self._kernel)
        return self._kernel.source

    def get_kernel_source(self, kernel_only: bool = True) -> str:
        return self.kernel_source

    def get_host_source(self) -> str:
        """A script mostly prints it. A test would pass or fail by a text that was never made."""
        if self._run.script.entry.tests is not None:
            self._run.stop("by asking for a kernel's host source, which is made only for a device")
        return ""

    @property
    def host_source(self) -> str:
        return self.get_host_source()


class _BuiltParts:
    """It stands for a kernel's adapter and artifact. Asking for what a build would make stops the run."""

    def __init__(self, stub: StubKernel, run: ScriptRun) -> None:
        self._stub = stub
        self._run = run
        self.func = stub.torch_function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.func(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        # Python's own tools probe for private names.
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in _SAME_AS_THE_KERNELS:
            self._run.stop(f"by asking for a kernel's `{name}`, which is made only for a device")
        return getattr(self._stub, name)
