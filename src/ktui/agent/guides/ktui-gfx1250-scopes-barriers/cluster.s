// Every thread stores to a word, and reads it once all the workgroups of its cluster have stored.

.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"

.text
.globl exchange
.p2align 8
.type exchange, @function
exchange:
    s_load_b64 s[4:5], s[0:1], 0
    v_mov_b32 v1, 0
    s_wait_kmcnt 0
    global_store_b32 v1, v0, s[4:5] scope:SCOPE_SE
    s_wait_storecnt 0                               // release

    s_cmp_eq_u32 0, 0
    s_barrier_signal_isfirst -1
    s_barrier_wait -1
    s_cbranch_scc0 .Lsignalled
    s_barrier_signal -3                             // by the workgroup's first wave
.Lsignalled:
    s_barrier_wait -3

    global_inv scope:SCOPE_SE                       // acquire
    s_wait_loadcnt 0
    global_load_b32 v2, v1, s[4:5]
    s_wait_loadcnt 0
    s_endpgm

.rodata
.p2align 6
.amdhsa_kernel exchange
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 8
    .amdhsa_wavefront_size32 1
    .amdhsa_next_free_vgpr 3
    .amdhsa_next_free_sgpr 6
.end_amdhsa_kernel
