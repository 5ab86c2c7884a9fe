// A fragment: v4, v8 and v12 are all in bank 0.

.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"

.text
products:
.ifdef FIXED
    v_dual_mul_f32 v0, v4, v1 :: v_dual_add_f32 v3, v2, v8
    v_fma_f32 v5, v4, v8, v13
.else
    v_dual_mul_f32 v0, v4, v1 :: v_dual_add_f32 v3, v8, v2
    v_fma_f32 v5, v4, v8, v12
.endif
    s_endpgm
