"""A GEMM with bugs and faults that an argument switches on."""

import argparse

import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=[-1])
def gemm(M, N, K, block=32, stages=2, accum="float32", bug=None):
    assert block % 16 == 0, "a tile must hold whole fragments"
    count = (lambda size: size // block) if bug == "edge" else (lambda size: T.ceildiv(size, block))

    @T.prim_func
    def main(a: T.Tensor((M, K), "float16"), b: T.Tensor((K, N), "float16"), c: T.Tensor((M, N), "float16")):
        with T.Kernel(count(N), count(M), threads=128) as (bx, by):
            a_tile = T.alloc_shared((block, block), "float16")
            b_tile = T.alloc_shared((block, block), "float16")
            acc = T.alloc_fragment((block, block), accum)
            T.clear(acc)
            for k in T.Pipelined(K // block if bug == "tail" else T.ceildiv(K, block), num_stages=stages):
                T.copy(a[by * block, k * block], a_tile)
                T.copy(b[k * block, bx * block], b_tile)
                T.gemm(a_tile, b_tile, acc)
            if bug == "tile" and (bx == 1) & (by == 2):
                T.clear(acc)
            if bug == "print":
                T.print(acc, msg="acc")
            if bug == "hang":
                for _ in T.serial(2**30):
                    for i, j in T.Parallel(block, block):
                        acc[i, j] = T.tanh(acc[i, j]) + 1
            if bug == "fault":
                wild = T.make_tensor(T.reinterpret("handle", T.uint64(8)), (block, block), "float32")
                for i, j in T.Parallel(block, block):
                    wild[i, j] = acc[i, j]
            if bug == "race":
                for i, j in T.Parallel(block, block):
                    c[i, j] = acc[i, j]
            T.copy(acc, c[by * block, bx * block])

    return main


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("-k", type=int, default=128)
    options = parser.parse_args()
    torch.manual_seed(0)
    a = torch.randn(options.size, options.k, device="cuda", dtype=torch.float16)
    b = torch.randn(options.k, options.size, device="cuda", dtype=torch.float16)
    c = gemm(options.size, options.size, options.k)(a, b)
    product = a.float() @ b.float()
    torch.testing.assert_close(c, product.half(), rtol=1e-2, atol=1e-2)


if __name__ == "__main__":
    main()
