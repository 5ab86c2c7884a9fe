"""A row reversal with TileLang's guards off, and faults that an argument switches on."""

import tilelang
import tilelang.language as T
import torch

UNGUARDED = {"tl.disable_safe_memory_legalize": True, "tl.disable_thread_storage_sync": True}


@tilelang.jit(out_idx=[-1], pass_configs=UNGUARDED)
def reverse(rows, bug=None):
    @T.prim_func
    def main(x: T.Tensor((rows, 256), "float32"), y: T.Tensor((rows, 256), "float32")):
        with T.Kernel(rows, threads=256) as row:
            tile = T.alloc_shared((256,), "float32")
            i = T.get_thread_binding()
            tile[i] = x[row, i]  # fills the tile
            if bug != "race":
                T.sync_threads()
            if bug == "assert":
                T.device_assert(row < rows - 2, "row too large")  # asserts
            if bug == "flood":
                T.print(tile, msg="tile")
            y[row + (bug == "bounds"), i] = tile[255 - i]  # stores the row

    return main


x = torch.randn(4096, 256, device="cuda")
torch.testing.assert_close(reverse(4096)(x), x.flip(1))
