"""What a script gets in place of a kernel that is not built for a device."""

from collections.abc import Callable
from typing import Any

import tilelang
import torch
from tilelang import tvm
from tilelang.engine.lower import extrac_params

from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.tiles import constant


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


def made_up_outputs(kernel: CapturedKernel, args: list[Any], place: Callable[[Any], str]) -> Any:
    """Tensors of the shapes that a launch would return."""
    params = extrac_params(kernel.func)
    passed = [(var, params[i]) for i, var in enumerate(kernel.func.params) if i not in kernel.out_idx]
    sizes = {}
    for (var, param), arg in zip(passed, args, strict=False):
        given = zip(param.shape, arg.shape, strict=False) if isinstance(arg, torch.Tensor) else [(var, arg)]
        for symbol, size in given:
            if isinstance(symbol, tvm.tirx.Var) and isinstance(size, int):
                sizes[symbol] = tvm.tirx.const(size, symbol.dtype)
    outputs = []
    for index in kernel.out_idx:
        shape = [
            n if isinstance(n, int) else constant(tvm.tirx.stmt_functor.substitute(n, sizes))
            for n in params[index].shape
        ]
        shaped = torch.empty(
            [n if isinstance(n, int) else 1 for n in shape], dtype=params[index].torch_dtype(), device="meta"
        )
        outputs.append(torch.zeros_like(shaped, device=place(shaped)))
    return outputs[0] if len(outputs) == 1 else outputs or None
