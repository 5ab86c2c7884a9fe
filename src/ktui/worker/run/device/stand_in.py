"""Stands in for a device that is not there."""

import re
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext
from torch.utils._pytree import tree_map_only

from ktui.worker.run.device import autocast, placement
from ktui.worker.run.device.custom_ops import CustomOps
from ktui.worker.run.device.placement import is_on_device, is_on_host
from ktui.worker.run.patching import wrap
from ktui.worker.run.provenance.observer import Observer
from ktui.worker.run.provenance.operations import Follower
from ktui.worker.run.provenance.origins import Origin, origin_of, record_write, tensors_in
from ktui.worker.run.tensors.snapshots import leave_unwritten

# Larger tensors have a shape and no values. Integers stay real for longer, since they often hold sizes.
STUB_ELEMENTS = 2**16
INTEGER_ELEMENTS = 2**22
PREVIEW_ELEMENTS = 2**25
_PRODUCT_ELEMENTS = 2**23

_ACCELERATORS = ("cuda", "npu")
_SIZED_FACTORIES = {"empty", "empty_strided", "full", "ones", "rand", "randint", "randn", "zeros"}
_FACTORIES = {*_SIZED_FACTORIES, "arange", "eye", "linspace", "randperm", "tensor"}
_MOVES = ("cuda", "cpu", "to", "type", "type_as")
_PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "einsum", "linear", "addmm", "scaled_dot_product_attention"}
_READS = {"item", "__bool__", "__float__", "__int__", "__index__", "tolist", "numpy", "__array__", "equal"}
_UNINITIALISED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_MADE_UP = "_ktui_made_up"
_NEEDS_A_DEVICE = "_ktui_needs_a_device"
_LACKING_ON_THE_CPU = re.compile(r"not implemented for '|from the 'CPU' backend|^Unsupported dtype")
_GUESSED_DEVICE = torch.device("cuda", 0)
"""This very object is the `device` of a tensor that may in truth be on the host."""


def comes_of_made_up_values(error: BaseException) -> bool:
    """Returns whether torch raised it only because a tensor had no values, or made-up ones."""
    return hasattr(error, _MADE_UP)


def comes_of_the_stand_in(error: BaseException) -> bool:
    """Returns whether torch raised it since the CPU lacks an operation that was meant for the device."""
    return hasattr(error, _NEEDS_A_DEVICE)


class StandIn(Observer):
    """Keeps the tensors that a script puts on a device on the CPU, and large ones without values."""

    def __init__(self, follower: Follower, real_elements: int, on_missing_values: Callable[[], None]) -> None:
        super().__init__(follower, make_room=lambda: False)
        self.real_elements = real_elements
        self.has_given_an_address = False
        self._on_missing_values = on_missing_values
        self._default_is_device = False
        self._pretended: Any = None
        self._custom_ops = CustomOps()

    def install(self) -> None:
        def with_default_device(
            original: Any, context: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            self._default_is_device = self._is_accelerator(str(context.device))
            if self._default_is_device:
                return func(*args, **(kwargs or {}))
            return original(context, func, types, args, kwargs)

        def in_thread(original: Any, thread: threading.Thread) -> None:
            with _InThread(self):
                original(thread)

        def restored(original: Any, storage: Any, location: str) -> Any:
            if not self._is_accelerator(location):
                return original(storage, location)
            placement.load_on_device(storage)
            return storage

        # A mode holds only in the thread that entered it.
        wrap(threading.Thread, "_bootstrap_inner", in_thread)
        # `torch.set_default_device` is a mode too, and always acts after this one.
        wrap(DeviceContext, "__torch_function__", with_default_device)
        wrap(torch.testing._comparison.TensorLikePair, "_compare_attributes", placement.compare_places)
        wrap(torch, "from_numpy", placement.made_on_host)
        wrap(torch.serialization, "default_restore_location", restored)
        # It comes first, so that it gets each op's body as the observer has wrapped it.
        self._custom_ops.install()
        super().install()

    def place(self, shaped: Any) -> str:
        """Where a tensor like this one belongs."""
        limit = (
            self.real_elements if shaped.is_floating_point() else max(self.real_elements, INTEGER_ELEMENTS)
        )
        if shaped.numel() <= limit:
            return "cpu"
        self._on_missing_values()
        return "meta"

    def attribute(self, func: Any, args: Any) -> Any:
        attribute = getattr(func.__self__, "__name__", "")
        if self._pretended is not None and attribute in ("device", f"is_{self._pretended.type}"):
            return self._device_of(args[0]) if attribute == "device" else not is_on_host(args[0])
        return func(*args)

    def _device_of(self, tensor: Any) -> Any:
        if is_on_host(tensor):
            return torch.device("cpu")
        return self._pretended if placement.was_sent(tensor) else _GUESSED_DEVICE

    def call(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        to_device = self._destination(name, args, kwargs)
        was_on_device = any(map(is_on_device, _placing(name, args, kwargs)))
        placement.refuse_as_a_device_would(name, args, kwargs)
        try:
            result = self._call_here(func, name, args, kwargs)
        except Exception as error:
            if origin_of((args, kwargs)).made_up and _depends_on_values(error, func, args, kwargs):
                setattr(error, _MADE_UP, True)
            elif was_on_device and _LACKING_ON_THE_CPU.search(str(error)):
                setattr(error, _NEEDS_A_DEVICE, True)
            raise
        is_move = name in _MOVES and result is args[0] and to_device is not None
        if is_move and not (is_on_device(result) if to_device else is_on_host(result)):
            # A kernel's update has to leave the other side alone.
            result = placement.moved(result)
        if name == "type" and isinstance(result, str) and was_on_device:
            return result.replace("torch.", "torch.cuda.")
        if name in _UNINITIALISED and not result.is_meta:
            leave_unwritten(result.detach())
        self.has_given_an_address |= name == "data_ptr"
        if name == "pin_memory" or kwargs.get("pin_memory"):
            placement.pin(result)
        if to_device or (to_device is None and (was_on_device or self._default_is_device)):
            placement.put_on_device(result)
            is_named = to_device and self._pretended is not None
            if _goes_to_a_guessed_place(name, args, kwargs):
                placement.forget_sent(result)
            elif is_named or placement.inherits_place(name, _placing(name, args, kwargs)):
                placement.note_sent(result)
        elif to_device is False or _stays_on_host(name, args, kwargs):
            placement.leave_on_host(result)
        return result

    def is_on_host(self, tensor: Any) -> bool:
        """Returns whether a script that uses the device has surely left the tensor on the host."""
        return self._pretended is not None and is_on_host(tensor)

    def _destination(self, name: str, args: Any, kwargs: dict[str, Any]) -> bool | None:
        """Returns whether the call names the device, or the host. `None` if it names neither."""
        if name in ("cuda", "cpu"):
            return self._is_accelerator(name)
        for place in (kwargs.get("device"), *(args[1:] if name == "to" else ())):
            if self._is_place(place):
                return str(place) != "cpu"
        like = _moved_like(name, args, kwargs)
        if isinstance(like, torch.Tensor):
            # One whose place is not known, such as a gradient, is taken to be on the device.
            return False if is_on_host(like) else is_on_device(like) or self.is_on_host(args[0]) or None
        # As in `type(torch.FloatTensor)`, or with the name of that.
        if name == "type" and isinstance(like, str):
            return like.startswith("torch.cuda.")
        return getattr(like, "is_cuda", None)

    def _call_here(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if name in ("cuda", "cpu"):
            return args[0]
        if name == "pin_memory":
            return args[0] if placement.is_pinned(args[0]) else args[0].clone()
        if self._custom_ops.knows(func) and any(map(is_on_device, tensors_in((args, kwargs)))):
            with self._custom_ops:
                return func(*args, **kwargs)
        if name == "_parse_to" and self._pretended is not None and any(map(torch.is_tensor, args)):
            # A module's `to` asks this for the place of a tensor.
            return self._device_of(args[0]), *func(*args, **kwargs)[1:]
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
        if autocast.runs_in_fp32(name, kwargs) and not _stays_on_host(name, args, kwargs):
            args, kwargs = _map(autocast.in_fp32, (args, kwargs))
        tensors = list(tensors_in((args, kwargs)))
        heavy = name in _PRODUCTS and sum(tensor.numel() for tensor in tensors) > _PRODUCT_ELEMENTS
        if heavy or any(tensor.is_meta for tensor in tensors):
            return self._call_without_values(func, name, args, kwargs)
        is_widened = name in _PRODUCTS or (name == "prod" and not {"dtype", "out"} & kwargs.keys())
        if is_widened and tensors and tensors[0].dtype in (torch.float16, torch.bfloat16):
            # As a GPU does, and many times faster than half precision on a CPU.
            narrow = tensors[0].dtype
            args, kwargs = _map(lambda t: t.float() if t.dtype == narrow else t, (args, kwargs))
            return func(*args, **kwargs).to(narrow)
        return _map(lambda t: t.to("meta") if self.place(t) == "meta" else t, func(*args, **kwargs))

    def _call_without_values(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        self._on_missing_values()
        if name == "__bool__":
            return True
        if name == "backward":
            # It builds the backward kernels before it trips over gradients that have no values.
            try:
                func(*_map(lambda t: t.to("meta"), args), **kwargs)
            except RuntimeError:
                _make_up_gradients(args[0])
            return None
        if name not in _READS:
            kwargs = {key: value for key, value in kwargs.items() if key != "generator"}
            try:
                shaped_args, shaped_kwargs = _map(lambda t: t.to("meta"), (args, kwargs))
                return func(*shaped_args, **shaped_kwargs)
            except RuntimeError:
                if sum(tensor.numel() for tensor in tensors_in((args, kwargs))) > PREVIEW_ELEMENTS:
                    raise
        # The shape of the result depends on the values, so some are made up.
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


class _InThread(TorchFunctionMode):  # type: ignore[misc]
    """Gives another thread the device too. As on a real one, its values are not followed."""

    def __init__(self, stand_in: StandIn) -> None:
        super().__init__()
        self._stand_in = stand_in

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("__get__", "__set__"):
            return self._stand_in.attribute(func, args)
        return self._stand_in.call(func, name, args, kwargs or {})


def _moved_like(name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Returns the tensor or the type whose place a move takes, if it has one."""
    if name not in _MOVES:
        return None
    return args[1] if len(args) > 1 else next(tensors_in(kwargs), None)


def _goes_to_a_guessed_place(name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    like = _moved_like(name, args, kwargs)
    if isinstance(like, torch.Tensor):
        return not placement.was_sent(like)
    return like is _GUESSED_DEVICE or kwargs.get("device") is _GUESSED_DEVICE


def _placing(name: str, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """Returns the operands that the result's place follows. A factory's give it only sizes and values."""
    if name in _FACTORIES and name != "tensor":
        return list(tensors_in(kwargs.get("out")))
    is_in_place = name.endswith("_") and not name.endswith("__")
    return list(tensors_in(args[:1] if args and is_in_place else (args, kwargs)))


def _stays_on_host(name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    operands = _placing(name, args, kwargs)
    return all(map(is_on_host, operands)) if operands else name in _FACTORIES


def _make_up_gradients(outputs: Any) -> None:
    """A backward pass that could not finish must not leave a check to compare with `None`."""
    pending, seen = [tensor.grad_fn for tensor in tensors_in(outputs)], set()
    while pending:
        if (node := pending.pop()) is None or node in seen:
            continue
        seen.add(node)
        pending += [earlier for earlier, _ in node.next_functions]
        if (leaf := getattr(node, "variable", None)) is not None:
            leaf.grad = torch.zeros_like(leaf)
            record_write(leaf.grad, Origin(made_up="too large"))


def _depends_on_values(error: Exception, func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """A mistake of shape or type raises the same kind of error on tensors without values."""
    try:
        shaped_args, shaped_kwargs = _map(lambda t: t.to("meta"), (args, kwargs))
        func(*shaped_args, **shaped_kwargs)
    except Exception as again:
        is_about_values = isinstance(again, NotImplementedError) or "meta" in str(again).lower()
        return is_about_values or not isinstance(error, type(again))
    return True


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return function(value)
    return (
        tree_map_only(torch.Tensor, function, value) if next(tensors_in(value), None) is not None else value
    )
