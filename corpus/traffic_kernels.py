"""The kernels of `corpus.traffic_counts`. Each is launched once, in this order."""

import tilelang
import tilelang.language as T
import torch

SIDE = 512
PLAIN = {"tl.disable_warp_specialized": True, "tl.disable_tma_lower": True, "tl.disable_wgmma": True}


def matrix(dtype="float32"):
    return T.Tensor((SIDE, SIDE), dtype)


@tilelang.jit(pass_configs=PLAIN)
def transpose(tile):
    @T.prim_func
    def main(x: matrix(), y: matrix()):
        with T.Kernel(SIDE // 32, SIDE // 32, threads=256) as (bx, by):
            staged = T.alloc_shared((32, 33 if tile == "padded" else 32), "float32")
            if tile == "swizzled":
                T.annotate_layout({staged: tilelang.layout.make_swizzled_layout(staged)})
            if tile == "xor":
                T.annotate_layout({staged: T.Layout((32, 32), lambda i, j: [i, j ^ i])})
            for i, j in T.Parallel(32, 32):
                staged[i, j] = x[by * 32 + i, bx * 32 + j]
            for i, j in T.Parallel(32, 32):
                y[bx * 32 + i, by * 32 + j] = staged[j, i]

    return main


@tilelang.jit(pass_configs=PLAIN)
def direct_transpose():
    @T.prim_func
    def main(x: matrix(), y: matrix()):
        with T.Kernel(SIDE // 32, SIDE // 32, threads=256) as (bx, by):
            for i, j in T.Parallel(32, 32):
                y[bx * 32 + i, by * 32 + j] = x[bx * 32 + j, by * 32 + i] * 2

    return main


@tilelang.jit(pass_configs=PLAIN)
def strided(step):
    @T.prim_func
    def main(x: matrix(), y: matrix()):
        with T.Kernel(SIDE, threads=128) as row:
            staged, thread = T.alloc_shared((SIDE,), "float32"), T.get_thread_binding()
            T.copy(x[row, :], staged)
            y[row, thread * step % SIDE + thread * step // SIDE] = staged[thread * step % SIDE]

    return main


@tilelang.jit(pass_configs=PLAIN)
def stencil():
    @T.prim_func
    def main(x: matrix(), y: matrix()):
        with T.Kernel(SIDE // 4, threads=128) as block:
            staged = T.alloc_shared((4, SIDE), "float32")
            T.copy(x[block * 4, 0], staged)
            for i, j in T.Parallel(4, 384):
                y[block * 4 + i, j + 1] = staged[i, j + 1] + staged[i, j + 67]

    return main


@tilelang.jit(pass_configs=PLAIN)
def gemm(stages, is_linear=False, stages_output=False):
    @T.prim_func
    def main(a: matrix("float16"), b: matrix("float16"), c: matrix("float16")):
        with T.Kernel(SIDE // 64, SIDE // 64, threads=128) as (bx, by):
            left, right = T.alloc_shared((64, 64), "float16"), T.alloc_shared((64, 64), "float16")
            sums = T.alloc_fragment((64, 64), "float32")
            if is_linear:
                T.annotate_layout({one: tilelang.layout.make_linear_layout(one) for one in (left, right)})
            T.clear(sums)
            for k in T.Pipelined(SIDE // 64, num_stages=stages):
                T.copy(a[by * 64, k * 64], left)
                T.copy(b[k * 64, bx * 64], right)
                T.gemm(left, right, sums)
            if stages_output:
                staged = T.alloc_shared((64, 64), "float16")
                T.copy(sums, staged)
                T.copy(staged, c[by * 64, bx * 64])
            else:
                T.copy(sums, c[by * 64, bx * 64])

    return main


@tilelang.jit(pass_configs=PLAIN)
def row_sums():
    @T.prim_func
    def main(x: matrix(), y: matrix()):
        with T.Kernel(SIDE // 4, threads=128) as block:
            rows, sums = T.alloc_fragment((4, SIDE), "float32"), T.alloc_fragment((4,), "float32")
            T.copy(x[block * 4, 0], rows)
            T.reduce_sum(rows, sums, dim=1)
            for i, j in T.Parallel(4, SIDE):
                y[block * 4 + i, j] = rows[i, j] / sums[i]

    return main


floats = [torch.ones(SIDE, SIDE).cuda() for _ in range(2)]
halves = [torch.ones(SIDE, SIDE, dtype=torch.float16).cuda() for _ in range(3)]
for kind in ("plain", "padded", "swizzled", "xor"):
    transpose(kind)(*floats)
direct_transpose()(*floats)
strided(2)(*floats)
strided(8)(*floats)
stencil()(*floats)
gemm(0)(*halves)
gemm(0, is_linear=True)(*halves)
gemm(2)(*halves)
gemm(3, stages_output=True)(*halves)
row_sums()(*floats)
torch.cuda.synchronize()
