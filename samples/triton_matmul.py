"""relu(A @ B) in fp16, in Triton. Each program makes one tile, and sums in fp32."""

import argparse

import torch
import triton
import triton.language as tl


@triton.jit
def matmul_relu(a, b, c, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    rows = tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    columns = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        ks = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows * K + ks[None, :], (rows < M) & (ks[None, :] < K), other=0.0)
        right = tl.load(b + ks[:, None] * N + columns, (ks[:, None] < K) & (columns < N), other=0.0)
        total = tl.dot(left, right, total)
    result = tl.maximum(total, 0.0).to(tl.float16)
    tl.store(c + rows * N + columns, result, (rows < M) & (columns < N))


def relu_of_product(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = torch.empty(M, N, dtype=a.dtype, device=a.device)

    # As a function of the tile's size, the grid stays right when ktui sets another.
    def grid(meta):
        return triton.cdiv(N, meta["BLOCK_N"]), triton.cdiv(M, meta["BLOCK_M"])

    matmul_relu[grid](a, b, c, M, N, K, BLOCK_M=128, BLOCK_N=128, BLOCK_K=32, num_warps=4, num_stages=3)
    return c


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=512)
    size = parser.parse_args().size

    a = torch.randn(size, size, dtype=torch.float16, device="cuda")
    b = torch.randn(size, size, dtype=torch.float16, device="cuda")
    torch.testing.assert_close(relu_of_product(a, b), torch.relu(a @ b), rtol=1e-2, atol=1e-2)
    print("The product is right.")
