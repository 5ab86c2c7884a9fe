"""An fp16 GEMM with a space of 48 configs. `ktui tune` sweeps it; `python` runs TileLang's own tuner."""

import argparse
import itertools

import tilelang
import tilelang.language as T

SPACE = {
    "block_M": (128, 64),
    "block_N": (64, 128, 256),
    "block_K": (32, 64),
    "stages": (2, 3),
    "threads": (128, 256),
}
CONFIGS = [dict(zip(SPACE, values, strict=True)) for values in itertools.product(*SPACE.values())]


def reference(a, b):
    return a @ b


@tilelang.autotune(configs=CONFIGS, ref_prog=reference, supply_type=tilelang.TensorSupplyType.Normal)
@tilelang.jit(out_idx=[-1])
def gemm(M, N, K, block_M=128, block_N=64, block_K=32, stages=2, threads=128):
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
            T.copy(acc, c[by * block_M, bx * block_N])

    return main


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256)
    size = parser.parse_args().size

    kernel = gemm(size, size, size)
    print("config:", kernel.config)
