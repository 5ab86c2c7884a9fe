"""A softmax over rows in bf16, in Triton. Try `-- --columns 1001` to see its accesses lose their width."""

import argparse

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (4, 1, 2, 8)], key=["width"])
@triton.heuristics({"SPAN": lambda arguments: triton.next_power_of_2(arguments["width"])})
@triton.jit
def softmax(scores, shares, width, SPAN: tl.constexpr):
    columns = tl.arange(0, SPAN)
    inside = columns < width
    places = tl.program_id(0) * width + columns
    row = tl.load(scores + places, inside, other=-float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(shares + places, weights / tl.sum(weights), inside)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=256)
    parser.add_argument("--columns", type=int, default=2000)
    options = parser.parse_args()

    scores = torch.randn(options.rows, options.columns, dtype=torch.bfloat16, device="cuda")
    shares = torch.empty_like(scores)
    softmax[(options.rows,)](scores, shares, options.columns)
    torch.testing.assert_close(shares, torch.softmax(scores.float(), dim=1).bfloat16())
    print("The softmax is right.")
