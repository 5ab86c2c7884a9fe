"""Softmax over rows that each fit in one block's registers."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=[-1])
def softmax(M, N, rows=4, threads=128):
    @T.prim_func
    def main(x: T.Tensor((M, N), "float32"), y: T.Tensor((M, N), "float32")):
        with T.Kernel(T.ceildiv(M, rows), threads=threads) as block:
            values = T.alloc_fragment((rows, N), "float32")
            peak = T.alloc_fragment((rows,), "float32")
            total = T.alloc_fragment((rows,), "float32")

            T.copy(x[block * rows, 0], values)
            T.reduce_max(values, peak, dim=1)
            for i, j in T.Parallel(rows, N):
                values[i, j] = T.exp(values[i, j] - peak[i])
            T.reduce_sum(values, total, dim=1)
            for i, j in T.Parallel(rows, N):
                values[i, j] /= total[i]
            T.copy(values, y[block * rows, 0])

    return main


if __name__ == "__main__":
    x = torch.randn(2048, 1024, device="cuda")
    torch.testing.assert_close(softmax(*x.shape)(x), x.softmax(dim=1), rtol=1e-4, atol=1e-7)
