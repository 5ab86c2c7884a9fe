"""relu(A @ B) for Ascend 950: the Cube unit multiplies, and the two Vector units share the ReLU."""

import tilelang
import tilelang.ascend.language as T
import torch


@tilelang.jit(out_idx=[-1], target="ascend")
def gemm_relu(M, N, K, block_M=128, block_N=128, block_K=128, stages=2):
    columns = N // block_N

    @T.prim_func
    def main(
        a: T.Tensor((M, K), "float16"),
        b_transposed: T.Tensor((N, K), "float16"),
        c: T.Tensor((M, N), "float32"),
    ):
        with T.Kernel(M // block_M * columns) as tile:
            top = tile // columns * block_M
            left = tile % columns * block_N
            a_tile = T.alloc_l1((block_M, block_K), "float16")
            b_tile = T.alloc_l1((block_N, block_K), "float16")
            acc = T.alloc_l0c((block_M, block_N), "float32")
            half = T.alloc_shared((block_M // 2, block_N), "float32")

            for k in T.Pipelined(K // block_K, num_stages=stages):
                T.copy(a[top, k * block_K], a_tile)
                T.copy(b_transposed[left, k * block_K], b_tile)
                T.gemm(a_tile, b_tile, acc, transpose_B=True, clear_accum=k == 0)

            T.dual_copy(acc, half)
            with T.SimtVF(threads=128):
                for i, j in T.Parallel(block_M // 2, block_N):
                    half[i, j] = T.max(half[i, j], 0)
            T.dual_copy(half, c[top : top + block_M, left : left + block_N])

    return main


if __name__ == "__main__":
    size = 512
    a = torch.randn(size, size, dtype=torch.float16).npu()
    b = torch.randn(size, size, dtype=torch.float16).npu()
    c = gemm_relu(size, size, size)(a, b.T.contiguous())
    torch.testing.assert_close(c, torch.relu(a.float() @ b.float()), rtol=1e-2, atol=1e-2)
