// A fragment: thread i reads the first word of row i.
// ktui: workgroup=64

.amdgcn_target "amdgcn-amd-amdhsa--gfx942"

.ifndef PAD
.set PAD, 0
.endif

.text
column:
    v_mul_u32_u24 v1, (32 + PAD) * 4, v0
    ds_read_b32 v2, v1
    s_waitcnt lgkmcnt(0)
    s_endpgm
