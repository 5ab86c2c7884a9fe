// A fragment: the store may read v1 before v_rcp_f32 has written it.

.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"

.text
reciprocal:
    s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2
    v_rcp_f32 v1, v2
.ifdef FIXED
    s_wait_alu depctr_va_vdst(0)
.endif
    ds_store_b32 v0, v1
    s_endpgm
