"""c = a + b, one tile of elements per block."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit
def vector_add(a, b, block=1024, threads=128):
    N = T.const("N")
    a: T.Tensor((N,), T.float32)
    b: T.Tensor((N,), T.float32)
    c = T.empty((N,), T.float32)

    with T.Kernel(T.ceildiv(N, block), threads=threads) as tile:
        for i in T.Parallel(block):
            c[tile * block + i] = a[tile * block + i] + b[tile * block + i]

    return c


if __name__ == "__main__":
    a = torch.randn(1 << 22, device="cuda")
    b = torch.randn(1 << 22, device="cuda")
    torch.testing.assert_close(vector_add(a, b), a + b)
