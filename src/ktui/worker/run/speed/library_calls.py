"""Finds the library call that does a kernel's work. Shapes suggest one, and the kernel's output decides."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_MOST_OPERANDS = 4
_COMPARED_ELEMENTS = 2**20
_LEAST_ELEMENTS = 64
_SAME, _SAME_ATTENTION = 0.9999, 0.999
# A product correlates by 0.86 with its relu, and by less with its sum with a bias.
_WITH_AN_EPILOGUE = 0.6


@dataclass(frozen=True)
class LibraryCall:
    name: str
    what: str
    run: Callable[[], Any]


def find_library_call(inputs: Sequence[Any], output: Any) -> LibraryCall | None:
    operands = [one for one in inputs if one.dtype in _FLOATS and one.ndim >= 2]
    if len(operands) > _MOST_OPERANDS or output.numel() < _LEAST_ELEMENTS:
        return None
    for call in _attentions(operands, output):
        if _correlation(call.run(), output) >= _SAME_ATTENTION:
            return call
    scored = [(_correlation(call.run(), output), call) for call in _products(operands, output)]
    likeness, best = max(scored, key=lambda pair: pair[0], default=(0, None))
    if best is None or likeness < _WITH_AN_EPILOGUE:
        return None
    if likeness >= _SAME:
        return best
    return LibraryCall(best.name, f"{best.what}, without what the kernel then does to the product", best.run)


def _products(operands: Sequence[Any], output: Any) -> Iterator[LibraryCall]:
    name = "hipBLAS" if torch.version.hip else "cuBLAS" if output.is_cuda else "torch.matmul"
    for a, b in itertools.permutations(operands, 2):
        for left, right in itertools.product((a, a.mT), (b, b.mT)):
            batch = max(left.shape[:-2], right.shape[:-2], key=len)
            fits = all(one.shape[:-2] in (batch, ()) for one in (left, right))
            shape = (*batch, left.shape[-2], right.shape[-1])
            if a.dtype == b.dtype and fits and left.shape[-1] == right.shape[-2] and shape == output.shape:
                yield LibraryCall(
                    name, f"torch.matmul in {_precision(a.dtype)}", partial(torch.matmul, left, right)
                )


def _attentions(operands: Sequence[Any], output: Any) -> Iterator[LibraryCall]:
    kinds = {(one.ndim, one.dtype) for one in operands}
    if len(operands) != 3 or len(kinds) > 1 or operands[0].ndim not in (3, 4):
        return
    if output.shape != (*operands[0].shape[:-1], operands[2].shape[-1]):
        return
    batched = [one if one.ndim == 4 else one.unsqueeze(0) for one in operands]
    # The heads come either before the sequence or after it.
    for heads, is_causal in itertools.product((1, 2), (False, True)):
        q, k, v = (one.transpose(1, heads) for one in batched)
        if k.shape[:3] != v.shape[:3] or q.shape[::3] != k.shape[::3] or q.shape[1] % k.shape[1]:
            continue
        what = f"{'causal ' if is_causal else ''}scaled_dot_product_attention in {_precision(q.dtype)}"
        yield LibraryCall("torch SDPA", what, partial(_attend, q, k, v, is_causal, heads))


def _attend(q: Any, k: Any, v: Any, is_causal: bool, heads: int) -> Any:
    grouped = {"enable_gqa": True} if q.shape[1] != k.shape[1] else {}
    return scaled_dot_product_attention(q, k, v, is_causal=is_causal, **grouped).transpose(1, heads)


def _precision(dtype: Any) -> str:
    is_rounded = dtype == torch.float32 and torch.get_float32_matmul_precision() != "highest"
    return "tf32" if is_rounded else str(dtype).removeprefix("torch.")


def _correlation(first: Any, second: Any) -> float:
    step = first.numel() // _COMPARED_ELEMENTS | 1
    both = torch.stack([one.reshape(-1)[::step].double() for one in (first, second)])
    return float(torch.corrcoef(both)[0, 1].nan_to_num())
