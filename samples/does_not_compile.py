"""Fails in a compiler pass on purpose: a 20-row tile cannot be shared out among the warps of a GEMM."""

import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def odd_gemm(size, block_M=20, block_N=64):
    @T.prim_func
    def main(
        a: T.Tensor((size, 64), "float16"),
        b: T.Tensor((64, size), "float16"),
        c: T.Tensor((size, size), "float32"),
    ):
        with T.Kernel(size // block_N, size // block_M, threads=128) as (bx, by):
            a_tile = T.alloc_shared((block_M, 64), "float16")
            b_tile = T.alloc_shared((64, block_N), "float16")
            acc = T.alloc_fragment((block_M, block_N), "float32")

            T.copy(a[by * block_M, 0], a_tile)
            T.copy(b[0, bx * block_N], b_tile)
            T.gemm(a_tile, b_tile, acc, clear_accum=True)
            T.copy(acc, c[by * block_M, bx * block_N])

    return main


if __name__ == "__main__":
    odd_gemm(320)
