"""Watches the script's torch calls. With no device, it also stands in for one."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext
from torch.utils._pytree import tree_map_only

from ktui.worker.tilelang.patching import wrap
from ktui.worker.tilelang.provenance import UNKNOWN, origin_of, tag, tensors_in

# Larger tensors have a shape and no values. Integers stay real for longer, since they often hold sizes.
STUB_ELEMENTS = 2**16
INTEGER_ELEMENTS = 2**22
PREVIEW_ELEMENTS = 2**25
_PRODUCT_ELEMENTS = 2**23

_ACCELERATORS = ("cuda", "npu")
_SIZED_FACTORIES = {"empty", "empty_strided", "full", "ones", "rand", "randint", "randn", "zeros"}
_PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "einsum", "linear", "addmm", "scaled_dot_product_attention"}
_READS = {"item", "__bool__", "__float__", "__int__", "__index__", "tolist", "numpy", "__array__", "equal"}


def unobserved() -> Any:
    """A context in which torch is itself again."""
    return torch._C.DisableTorchFunction()


class Observer(TorchFunctionMode):  # type: ignore[misc]
    """Passes the origin of a call's inputs on to its results."""

    fake_value_read = False
    """Whether a made-up value has reached the script's own logic."""

    def install(self) -> None:
        def backward(original: Callable[..., Any], *args: Any) -> Any:
            with self:
                return original(*args)

        # A mode is off inside the calls that it handles, and a backward pass runs the user's code inside one.
        wrap(torch.autograd.function.BackwardCFunction, "apply", backward)
        self.__enter__()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("__get__", "__set__"):
            return self.attribute(func, args)
        origin = origin_of(tensors_in((args, kwargs)))
        if origin.fake and name in _READS:
            self.fake_value_read = True
        result = self.call(func, name, args, kwargs)
        if origin != UNKNOWN and not (name.endswith("_like") or name.startswith("new_")):
            tag(tensors_in(args[0] if name == "__setitem__" else result), origin)
        return result

    def attribute(self, func: Any, args: Any) -> Any:
        return func(*args)

    def call(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs)


class StandIn(Observer):
    """Keeps the tensors that a script puts on a device on the CPU, and large ones without values."""

    def __init__(self, real_elements: int) -> None:
        super().__init__()
        self.real_elements = real_elements
        self._pretended: Any = None

    def install(self) -> None:
        def with_default_device(
            original: Any, context: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if self._is_accelerator(str(context.device)):
                return func(*args, **(kwargs or {}))
            return original(context, func, types, args, kwargs)

        # `torch.set_default_device` is a mode too, and always acts after this one.
        wrap(DeviceContext, "__torch_function__", with_default_device)
        super().install()

    def place(self, shaped: Any) -> str:
        """Where a tensor like this one belongs."""
        limit = (
            self.real_elements if shaped.is_floating_point() else max(self.real_elements, INTEGER_ELEMENTS)
        )
        return "meta" if shaped.numel() > limit else "cpu"

    def attribute(self, func: Any, args: Any) -> Any:
        attribute = getattr(func.__self__, "__name__", "")
        if self._pretended is not None and attribute in ("device", f"is_{self._pretended.type}"):
            return self._pretended if attribute == "device" else True
        return func(*args)

    def call(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if name in ("cuda", "cpu", "pin_memory"):
            self._is_accelerator(name)
            return args[0]
        if name == "get_device":
            return 0
        if name == "to":
            args = (args[0], *(self._own_place(args[0]) if self._is_place(a) else a for a in args[1:]))
        if self._is_place(kwargs.get("device")):
            kwargs = {**kwargs, "device": self._own_place(next(tensors_in(args), None))}
        if kwargs.get("pin_memory"):
            kwargs = {**kwargs, "pin_memory": False}
        if name in _SIZED_FACTORIES and "out" not in kwargs:
            shaped = func(
                *args,
                **{**kwargs, "device": "meta", **({"generator": None} if "generator" in kwargs else {})},
            )
            return shaped if self.place(shaped) == "meta" else func(*args, **kwargs)
        tensors = list(tensors_in((args, kwargs)))
        heavy = name in _PRODUCTS and sum(tensor.numel() for tensor in tensors) > _PRODUCT_ELEMENTS
        if heavy or any(tensor.is_meta for tensor in tensors):
            return self._call_without_values(func, name, args, kwargs)
        if name in _PRODUCTS and tensors and tensors[0].dtype in (torch.float16, torch.bfloat16):
            # As a GPU does, and many times faster than half precision on a CPU.
            narrow = tensors[0].dtype
            args, kwargs = _map(lambda t: t.float() if t.dtype == narrow else t, (args, kwargs))
            return func(*args, **kwargs).to(narrow)
        return _map(lambda t: t.to("meta") if self.place(t) == "meta" else t, func(*args, **kwargs))

    def _call_without_values(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if name == "__bool__":
            return True
        if name == "backward":
            # It builds the backward kernels before it trips over gradients that have no values.
            self.fake_value_read = True
            with contextlib.suppress(RuntimeError):
                func(*_map(lambda t: t.to("meta"), args), **kwargs)
            return None
        if name not in _READS:
            kwargs = {key: value for key, value in kwargs.items() if key != "generator"}
            try:
                shaped_args, shaped_kwargs = _map(lambda t: t.to("meta"), (args, kwargs))
                return func(*shaped_args, **shaped_kwargs)
            except (NotImplementedError, RuntimeError):
                if sum(tensor.numel() for tensor in tensors_in((args, kwargs))) > PREVIEW_ELEMENTS:
                    self.fake_value_read = True
                    raise
        # The shape of the result depends on the values, so some are made up.
        self.fake_value_read = True
        args, kwargs = _map(lambda t: torch.zeros_like(t, device="cpu") if t.is_meta else t, (args, kwargs))
        return func(*args, **kwargs)

    def _is_accelerator(self, place: str) -> bool:
        kind = place.partition(":")[0]
        if kind == "cuda":
            self._pretended = torch.device(kind, 0)
        return kind in _ACCELERATORS

    def _is_place(self, value: Any) -> bool:
        if isinstance(value, str | torch.device):
            return self._is_accelerator(str(value)) or str(value) == "cpu"
        return type(value) is int

    @staticmethod
    def _own_place(tensor: Any) -> str:
        return "meta" if tensor is not None and tensor.is_meta else "cpu"


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return function(value)
    return (
        tree_map_only(torch.Tensor, function, value) if next(tensors_in(value), None) is not None else value
    )
