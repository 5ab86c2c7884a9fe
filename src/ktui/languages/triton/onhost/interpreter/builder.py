"""The interpreter's operations, made right for narrow floats and kept within the launch's tensors."""

from collections.abc import Callable
from typing import Any

import numpy
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle, _get_np_dtype

from ktui.languages.triton.onhost.interpreter import library
from ktui.languages.triton.onhost.interpreter.memory import Access, Memory
from ktui.languages.triton.onhost.interpreter.numbers import as_tf32, for_summing, rounded, widened


class DeviceAssertionError(RuntimeError):
    pass


class Builder(InterpreterBuilder):  # type: ignore[misc]
    def __init__(self, memory: Memory, writes: bool) -> None:
        """Without `writes`, a store is checked and not made, so each program runs as if it were the first."""
        super().__init__()
        self._memory = memory
        self._writes = writes
        self.unwritten: set[str] = set()
        """The tensors in which a store of this program was not made."""

    # Memory

    def create_masked_load(self, ptrs: Any, mask: Any, other: Any, *_: Any, **__: Any) -> Any:
        dtype = ptrs.get_element_ty()
        values = numpy.zeros(ptrs.data.shape, _get_np_dtype(dtype))
        if other is not None:
            values[...] = other.data
        for access in self._accesses(ptrs, mask, "load"):
            if self._can_read(access, dtype):
                elements, places = access.elements(values.dtype)
                values[access.lanes] = elements[places]
        return TensorHandle(values, dtype)

    def create_masked_store(self, ptrs: Any, value: Any, mask: Any, *_: Any) -> None:
        kept = _get_np_dtype(ptrs.get_element_ty())
        for access in self._accesses(ptrs, mask, "store"):
            if self._writes:
                elements, places = access.elements(kept)
                elements[places] = numpy.broadcast_to(value.data, ptrs.data.shape)[access.lanes]
            else:
                self.unwritten.add(access.region.name)

    def create_atomic_rmw(self, operation: Any, ptr: Any, val: Any, mask: Any, *order: Any) -> Any:
        dtype = ptr.get_element_ty()

        def update(access: Access, real: Any, values: Any) -> Any:
            if operation == ir.ATOMIC_OP.FADD and dtype.primitive_bitwidth < 32:
                return _add_narrow(access, values)
            everywhere = TensorHandle(numpy.ones(real.data.shape, bool), tl.int1)
            return InterpreterBuilder.create_atomic_rmw(
                self, operation, real, values, everywhere, *order
            ).data

        return self._atomic(ptr, val, mask, update)

    def create_atomic_cas(self, ptr: Any, cmp: Any, val: Any, *order: Any) -> Any:
        def update(access: Access, real: Any, values: Any) -> Any:
            expected = TensorHandle(cmp.data[access.lanes], cmp.dtype)
            return InterpreterBuilder.create_atomic_cas(self, real, expected, values, *order).data

        return self._atomic(ptr, val, True, update)

    def create_descriptor_reduce(self, kind: Any, descriptor: Any, value: Any, indices: Any) -> None:
        if kind != ir.DESCRIPTOR_REDUCE_KIND.ADD:
            raise NotImplementedError("a descriptor's atomic other than a sum")
        pointers, mask = descriptor.materialize_pointers(indices)
        operation = ir.ATOMIC_OP.FADD if value.dtype.is_floating() else ir.ATOMIC_OP.ADD
        self.create_atomic_rmw(operation, pointers, value, mask, ir.MEM_SEMANTIC.RELAXED, None)

    def _atomic(self, ptr: Any, val: Any, mask: Any, update: Callable[[Access, Any, Any], Any]) -> Any:
        dtype = ptr.get_element_ty()
        old = numpy.zeros(ptr.data.shape, _get_np_dtype(dtype))
        for access in self._accesses(ptr, mask, "atomic"):
            if not self._can_read(access, dtype):
                continue
            if not self._writes:
                elements, places = access.elements(old.dtype)
                old[access.lanes] = elements[places]
                self.unwritten.add(access.region.name)
            else:
                real = TensorHandle(access.addresses(old.itemsize).astype(numpy.uint64), ptr.dtype)
                values = numpy.broadcast_to(val.data, old.shape)[access.lanes].astype(old.dtype)
                old[access.lanes] = update(access, real, TensorHandle(values, dtype))
        return TensorHandle(old, dtype)

    def _accesses(self, ptrs: Any, mask: Any, kind: str) -> Any:
        item = _get_np_dtype(ptrs.get_element_ty()).itemsize
        lanes = mask.data if isinstance(mask, TensorHandle) else mask
        return self._memory.accesses(ptrs.data, lanes, item, kind)

    def _can_read(self, access: Access, dtype: Any) -> bool:
        """Zeros do for floats with no values. An integer may be an index, and a made-up one a false alarm."""
        has_values = not (access.region.tensor.is_meta or access.region.name in self.unwritten)
        if not (has_values or dtype.is_floating()):
            raise NotImplementedError(f"the integers of {access.region.name}, which have no values here")
        return has_values

    # Numbers

    def get_bf16(self, value: float) -> Any:
        return rounded(numpy.array([value]), tl.bfloat16)

    def cast_impl(self, src: Any, dst_type: Any) -> Any:
        return rounded(widened(src), dst_type.scalar)

    def create_fp_to_fp(self, src: Any, dst_type: Any, rounding_mode: Any) -> Any:
        return rounded(widened(src), dst_type.scalar, rounding_mode == ir.ROUNDING_MODE.RTZ)

    def binary_op(self, lhs: Any, rhs: Any, op: Callable[..., Any]) -> Any:
        dtype = lhs.dtype.scalar
        if not dtype.is_floating():
            result = super().binary_op(lhs, rhs, op)
            return TensorHandle(result.data, tl.int1) if result.data.dtype == bool else result
        values = op(widened(lhs), widened(rhs))
        return TensorHandle(values, tl.int1) if values.dtype == bool else rounded(values, dtype)

    def unary_op(self, arg: Any, op: Callable[..., Any]) -> Any:
        return rounded(op(widened(arg)), arg.dtype.scalar)

    def create_minnumf(self, lhs: Any, rhs: Any) -> Any:
        return self.binary_op(lhs, rhs, numpy.fmin)

    def create_maxnumf(self, lhs: Any, rhs: Any) -> Any:
        return self.binary_op(lhs, rhs, numpy.fmax)

    def create_clampf(self, arg: Any, low: Any, high: Any, propagate_nans: Any) -> Any:
        if propagate_nans == ir.PROPAGATE_NAN.NONE:
            return self.create_minnumf(self.create_maxnumf(arg, low), high)
        return self.create_minimumf(self.create_maximumf(arg, low), high)

    def create_fma(self, x: Any, y: Any, z: Any) -> Any:
        return rounded(widened(x).astype(numpy.float64) * widened(y) + widened(z), z.dtype.scalar)

    def create_erf(self, arg: Any) -> Any:
        return self.unary_op(arg, library.function_for("erf"))

    def create_dot(self, a: Any, b: Any, d: Any, input_precision: Any, *_: Any) -> Any:
        left, right, total = map(for_summing, (a, b, d))
        if a.dtype.scalar == tl.float32 and input_precision == ir.INPUT_PRECISION.TF32:
            left, right = as_tf32(left), as_tf32(right)
        return rounded(numpy.matmul(left, right, dtype=total.dtype) + total, d.dtype.scalar)

    def create_extern_elementwise(
        self, _: str, __: str, symbol: str, args: Any, result: Any, *___: Any
    ) -> Any:
        values = [widened(arg).astype(numpy.float64) if arg.dtype.is_floating() else arg.data for arg in args]
        return rounded(library.function_for(symbol)(*values), result.scalar)

    def create_inline_asm(self, text: str, *_: Any) -> Any:
        if not text.startswith("griddepcontrol."):
            raise NotImplementedError("inline assembly")
        return _Unused()

    def create_assert(self, condition: Any, message: str) -> None:
        if not condition:
            raise DeviceAssertionError(message)

    def create_assume(self, condition: Any) -> None:
        """A device does not check it either."""


class _Unused:
    def get_result(self, _: int) -> Any:
        return TensorHandle(numpy.zeros(1, numpy.int32), tl.int32)


def _add_narrow(access: Access, values: Any) -> Any:
    """Lanes that share an address take turns, and each sum is rounded."""
    elements, places = access.elements(values.data.dtype)
    old, waiting = numpy.empty_like(values.data), numpy.arange(len(places))
    while waiting.size:
        turn = waiting[numpy.unique(places[waiting], return_index=True)[1]]
        old[turn] = elements[places[turn]]
        terms = (for_summing(TensorHandle(bits[turn], values.dtype)) for bits in (old, values.data))
        elements[places[turn]] = rounded(sum(terms), values.dtype).data
        waiting = numpy.setdiff1d(waiting, turn, assume_unique=True)
    return old
