"""relu(A @ B) in fp16 for Hopper: TMA fills a three-stage pipeline that feeds wgmma."""

import argparse

import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=[-1])
def gemm_relu(M, N, K, block_M=128, block_N=128, block_K=64, stages=3, threads=128):
    @T.prim_func
    def main(
        a: T.Tensor((M, K), "float16"),
        b: T.Tensor((K, N), "float16"),
        c: T.Tensor((M, N), "float16"),
    ):
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=threads) as (bx, by):
            a_tile = T.alloc_shared((block_M, block_K), "float16")
            b_tile = T.alloc_shared((block_K, block_N), "float16")
            acc = T.alloc_fragment((block_M, block_N), "float32")

            T.clear(acc)
            for k in T.Pipelined(T.ceildiv(K, block_K), num_stages=stages):
                T.copy(a[by * block_M, k * block_K], a_tile)
                T.copy(b[k * block_K, bx * block_N], b_tile)
                T.gemm(a_tile, b_tile, acc)

            for i, j in T.Parallel(block_M, block_N):
                acc[i, j] = T.max(acc[i, j], 0)
            T.copy(acc, c[by * block_M, bx * block_N])

    return main


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=512)
    size = parser.parse_args().size

    a = torch.randn(size, size, device="cuda", dtype=torch.float16)
    b = torch.randn(size, size, device="cuda", dtype=torch.float16)
    c = gemm_relu(size, size, size)(a, b)
    expected = torch.relu(a.float() @ b.float()).half()
    torch.testing.assert_close(c, expected, rtol=1e-2, atol=1e-2)
