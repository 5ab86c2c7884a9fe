"""Kernels with one fault each, which `--fixed` removes. A comment names each line that a fault must name."""

import sys

import tilelang
import tilelang.language as T
import torch

FIXED = "--fixed" in sys.argv
NO_BARRIERS = {"tl.disable_thread_storage_sync": True}


def vector():
    return T.Tensor((256,), "float32")


@tilelang.jit(out_idx=[-1])
def past_the_tile():
    @T.prim_func
    def main(x: vector(), y: vector()):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((256 if FIXED else 254,), "float32")
            for i in T.Parallel(256):
                tile[i] = x[i]  # past_the_tile
            T.copy(x, y)

    return main


@tilelang.jit(out_idx=[-1])
def never_cleared():
    @T.prim_func
    def main(x: vector(), y: vector()):
        with T.Kernel(2, threads=128) as block:
            largest = T.alloc_fragment((128,), "float32")
            if FIXED or block == 0:
                T.fill(largest, -9)
            for i in T.Parallel(128):
                # The poison is a NaN, which a maximum ignores, so the values come out right.
                y[block * 128 + i] = T.max(largest[i], x[block * 128 + i])  # never_cleared

    return main


@tilelang.jit(out_idx=[-1])
def half_written():
    @T.prim_func
    def main(x: vector(), y: vector()):
        with T.Kernel(2 if FIXED else 1, threads=128) as block:
            T.copy(x[block * 128 : block * 128 + 128], y[block * 128 : block * 128 + 128])  # half_written

    return main


@tilelang.jit
def one_word():
    @T.prim_func
    def main(x: vector(), y: T.Tensor((1,), "float32")):
        with T.Kernel(1, threads=128):
            for i in T.Parallel(256):
                if FIXED:
                    T.atomic_add(y[0], x[i])
                else:
                    y[0] += x[i]  # one_word

    return main


@tilelang.jit(out_idx=[-1])
def neighbours():
    @T.prim_func
    def main(x: vector(), y: vector()):
        with T.Kernel(1, threads=32):
            tile, other = T.alloc_shared((256,), "float32"), T.alloc_shared((256,), "float32")
            T.copy(x, tile)
            T.copy(x, other)
            for i in T.Parallel(256):
                tile[i] = (other if FIXED else tile)[255 - i]  # neighbours
            T.copy(tile, y)

    return main


@tilelang.jit
def cleared_by_one_block():
    @T.prim_func
    def main(x: vector(), y: T.Tensor((128,), "float32")):
        with T.Kernel(2, threads=128) as block:
            if not FIXED and block == 0:
                T.clear(y)  # cleared_by_one_block
            for i in T.Parallel(128):
                T.atomic_add(y[i], x[block * 128 + i])  # cleared_by_one_block

    return main


@tilelang.jit(out_idx=[-1], pass_configs=NO_BARRIERS)
def no_barrier():
    @T.prim_func
    def main(x: vector(), y: vector()):
        with T.Kernel(1, threads=256):
            tile, thread = T.alloc_shared((256,), "float32"), T.get_thread_binding()
            tile[thread] = x[thread]  # no_barrier
            if FIXED:
                T.sync_threads()
            y[thread] = tile[255 - thread]  # no_barrier

    return main


@tilelang.jit(out_idx=[-1])
def never_awaited():
    @T.prim_func
    def main(x: vector(), y: vector()):
        with T.Kernel(1, threads=64):
            tile = T.alloc_shared((256,), "float32")
            T.async_copy(x, tile)  # never_awaited
            if FIXED:
                T.ptx_wait_group(0)
            for i in T.Parallel(256):
                y[i] = tile[i]  # never_awaited

    return main


@tilelang.jit(out_idx=[-1])
def wrong_count():
    @T.prim_func
    def main(x: vector(), y: vector()):
        with T.Kernel(1, threads=256):
            tile, ready = T.alloc_shared((256,), "float32"), T.alloc_barrier(128 if FIXED else 256)
            with T.ws(0):
                T.copy(x, tile)
                T.barrier_arrive(ready)
            with T.ws(1):  # wrong_count
                T.barrier_wait(ready, 0)
                T.copy(tile, y)

    return main


@tilelang.jit(out_idx=[-1])
def far_page(pages=20_000, width=131_072):
    @T.prim_func
    def main(
        ids: T.Tensor((2,), "int32"), cache: T.Tensor((pages * width,), "int8"), y: T.Tensor((2,), "int8")
    ):
        with T.Kernel(2, threads=32) as block:
            start = T.alloc_var("int64" if FIXED else "int32")
            start = (T.cast(ids[block], "int64") if FIXED else ids[block]) * width  # far_page
            y[block] = cache[start]

    return main


@tilelang.jit(out_idx=[-1])
def last_of_many(blocks=1 << 19):
    @T.prim_func
    def main(x: T.Tensor((blocks, 128), "float32"), y: T.Tensor((blocks, 128), "float32")):
        with T.Kernel(blocks, threads=128) as block:
            tile = T.alloc_shared((128,), "float32")
            T.copy(x[block, :], tile)
            for i in T.Parallel(128):
                y[block, i] = tile[i + (0 if FIXED else block // (blocks - 1))]  # last_of_many

    return main


same = torch.testing.assert_close
x = torch.randn(256, device="cuda")
total, sums = torch.zeros(1, device="cuda"), torch.zeros(128, device="cuda")
one_word()(x, total)
cleared_by_one_block()(x, sums)
far_page()(
    torch.tensor([5, 19_999], dtype=torch.int32).cuda(),
    torch.ones(20_000 * 131_072, dtype=torch.int8, device="cuda"),
)
last_of_many()(torch.randn(1 << 19, 128, device="cuda"))
checks = [
    *(lambda make=make: same(make()(x), x) for make in (past_the_tile, never_cleared, half_written)),
    *(lambda make=make: same(make()(x), x) for make in (never_awaited, wrong_count)),
    *(lambda make=make: same(make()(x), x.flip(0)) for make in (neighbours, no_barrier)),
    lambda: same(total, x.sum(0, keepdim=True), rtol=1e-4, atol=1e-4),
    lambda: same(sums, x.view(2, 128).sum(0)),
]
failures = []
for check in checks:
    try:
        check()
    except AssertionError as failure:
        failures.append(failure)
assert not failures
