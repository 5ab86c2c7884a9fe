"""What a script gets in place of a kernel that is not built for a device."""

from collections.abc import Callable
from typing import Any

import tilelang
from tilelang.engine.lower import extrac_params

from ktui.worker.tilelang.kernel import CapturedKernel


class StubKernel(tilelang.JITKernel):  # type: ignore[misc]
    def __init__(self, kernel: CapturedKernel, launch: Callable[..., Any]) -> None:
        self._kernel = kernel
        self.prim_func = kernel.func
        self.pass_configs = kernel.pass_configs
        self.execution_backend = "tvm_ffi"
        self.adapter = self.torch_function = launch

    @property
    def params(self) -> Any:
        return extrac_params(self.prim_func)

    @property
    def out_idx(self) -> list[int]:
        return self._kernel.out_idx

    @property
    def kernel_source(self) -> str:
        return self._kernel.source

    def get_kernel_source(self, kernel_only: bool = True) -> str:
        return self._kernel.source

    def get_host_source(self) -> str:
        return ""
