"""Kernels whose results depend on how they are lowered. Each check has what a GPU computes."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=[-1])
def bytes_in_a_vector():
    @T.prim_func
    def main(x: T.Tensor((256,), "uint8"), y: T.Tensor((256,), "uint8")):
        with T.Kernel(1, threads=64):
            for i in T.Parallel(256):
                y[i] = (x[i] + x[i]) >> T.uint8(1)

    return main


@tilelang.jit(out_idx=[-1])
def serial_loop_over_a_fragment():
    @T.prim_func
    def main(x: T.Tensor((32,), "float32"), y: T.Tensor((32,), "float32")):
        with T.Kernel(1, threads=32):
            held, total = T.alloc_fragment((32,), "float32"), T.alloc_var("float32", init=0)
            T.copy(x, held)
            for i in T.serial(32):
                total += held[i]
            y[T.get_thread_binding()] = total

    return main


@tilelang.jit(pass_configs={"tl.disable_warp_specialized": True, "tl.disable_tma_lower": True})
def pipeline_that_reads_ahead():
    @T.prim_func
    def main(x: T.Tensor((3, 128), "float32")):
        with T.Kernel(1, threads=32):
            tile = T.alloc_shared((128,), "float32")
            for k in T.Pipelined(2, num_stages=2):
                T.copy(x[k, :], tile)
                for i in T.Parallel(128):
                    x[k + 1, i] = x[k + 1, i] + tile[i]

    return main


@tilelang.jit(out_idx=[-1])
def long_narrow_sum():
    @T.prim_func
    def main(x: T.Tensor((1, 16384), "bfloat16"), y: T.Tensor((1,), "bfloat16")):
        with T.Kernel(1, threads=32):
            held, total = T.alloc_fragment((1, 16384), "bfloat16"), T.alloc_fragment((1,), "bfloat16")
            T.copy(x, held)
            T.reduce_sum(held, total, dim=1)
            T.copy(total, y)

    return main


@tilelang.jit(out_idx=[-1], pass_configs={"tl.disable_warp_specialized": True})
def nested_safe_values():
    @T.prim_func
    def main(x: T.Tensor((30,), "int32"), y: T.Tensor((32,), "int32")):
        with T.Kernel(1, threads=32):
            inner, outer = T.alloc_shared((32,), "int32"), T.alloc_shared((32,), "int32")
            with T.sblock("outer"):
                T.reads()
                T.writes()
                T.annotate_safe_value({x: 1})
                with T.sblock("inner"):
                    T.reads()
                    T.writes()
                    T.annotate_safe_value({x: 20})
                    T.copy(x[0:32], inner)
                T.copy(x[0:32], outer)
                for i in T.Parallel(32):
                    y[i] = inner[i] + outer[i]

    return main


same = torch.testing.assert_close
octets = torch.arange(256, dtype=torch.uint8).cuda()
same(bytes_in_a_vector()(octets), octets % 128)
# Each thread has only its own element, which it adds from its own turn on.
same(serial_loop_over_a_fragment()(torch.ones(32).cuda()), torch.arange(32.0, 0, -1).cuda())
for _ in range(3):
    rows = torch.ones(3, 128).cuda()
    pipeline_that_reads_ahead()(rows)
    same(rows, torch.tensor([[1.0], [2], [2]]).expand(3, 128).cuda())
# A thread's sum of 512 ones stops at 256.
same(long_narrow_sum()(torch.ones(1, 16384).bfloat16().cuda()), torch.tensor([32 * 256.0]).bfloat16().cuda())
padded = torch.tensor([0] * 30 + [21] * 2, dtype=torch.int32).cuda()
same(nested_safe_values()(padded[:30]), padded)
