"""Attention in one pass over the keys: each block keeps a running maximum and sum for its queries."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=[-1])
def attention(heads, length, dim, queries=64, keys=64, stages=2, threads=128):
    assert length % queries == length % keys == 0, "no tile is masked"
    shape = (heads, length, dim)
    scale = dim**-0.5

    @T.prim_func
    def main(
        q: T.Tensor(shape, "float16"),
        k: T.Tensor(shape, "float16"),
        v: T.Tensor(shape, "float16"),
        out: T.Tensor(shape, "float16"),
    ):
        with T.Kernel(length // queries, heads, threads=threads) as (block, head):
            q_tile = T.alloc_shared((queries, dim), "float16")
            k_tile = T.alloc_shared((keys, dim), "float16")
            v_tile = T.alloc_shared((keys, dim), "float16")
            scores = T.alloc_fragment((queries, keys), "float32")
            weights = T.alloc_fragment((queries, keys), "float16")
            acc = T.alloc_fragment((queries, dim), "float32")
            peak = T.alloc_fragment((queries,), "float32")
            decay = T.alloc_fragment((queries,), "float32")
            tile_total = T.alloc_fragment((queries,), "float32")
            total = T.alloc_fragment((queries,), "float32")

            T.copy(q[head, block * queries : (block + 1) * queries, :], q_tile)
            T.clear(acc)
            T.clear(total)
            T.fill(peak, -T.infinity("float32"))
            for step in T.Pipelined(length // keys, num_stages=stages):
                T.copy(k[head, step * keys : (step + 1) * keys, :], k_tile)
                T.gemm(
                    q_tile,
                    k_tile,
                    scores,
                    transpose_B=True,
                    clear_accum=True,
                    policy=T.GemmWarpPolicy.FullRow,
                )

                # What was summed under the old maximum shrinks to fit the new one.
                T.copy(peak, decay)
                T.reduce_max(scores, peak, dim=1, clear=False)
                for i in T.Parallel(queries):
                    decay[i] = T.exp((decay[i] - peak[i]) * scale)
                for i, j in T.Parallel(queries, keys):
                    scores[i, j] = T.exp((scores[i, j] - peak[i]) * scale)
                T.reduce_sum(scores, tile_total, dim=1)
                for i in T.Parallel(queries):
                    total[i] = total[i] * decay[i] + tile_total[i]
                for i, j in T.Parallel(queries, dim):
                    acc[i, j] *= decay[i]

                T.copy(scores, weights)
                T.copy(v[head, step * keys : (step + 1) * keys, :], v_tile)
                T.gemm(weights, v_tile, acc, policy=T.GemmWarpPolicy.FullRow)

            for i, j in T.Parallel(queries, dim):
                acc[i, j] /= total[i]
            T.copy(acc, out[head, block * queries : (block + 1) * queries, :])

    return main


if __name__ == "__main__":
    q, k, v = (torch.randn(4, 512, 64, device="cuda", dtype=torch.float16) for _ in range(3))
    expected = torch.softmax(q.float() @ k.float().mT / 8, dim=-1) @ v.float()
    torch.testing.assert_close(attention(*q.shape)(q, k, v), expected.half(), rtol=1e-2, atol=1e-2)
