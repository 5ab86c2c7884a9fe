// out[i] = 2 to the power of in[i], in dependency mode 2, where the code must wait for the VALU itself.
// One wait is missing: the store may read v_result before v_exp_f32 has written it.

.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"

.set s_in, 4
.set s_out, 6

.set v_offset, 1
.set v_value, 2
.set v_result, 3

.text
.globl exp2
.p2align 8
.type exp2, @function
exp2:
    s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2
    s_load_b128 s[s_in:s_out+1], s[0:1], 0
    v_lshl_add_u32 v[v_offset], ttmp9, 6, v0
    v_lshlrev_b32 v[v_offset], 2, v[v_offset]
    s_wait_kmcnt 0
    s_wait_alu depctr_va_vdst(0)
    global_load_b32 v[v_value], v[v_offset], s[s_in:s_in+1]
    s_wait_loadcnt 0
    v_exp_f32 v[v_result], v[v_value]
    global_store_b32 v[v_offset], v[v_result], s[s_out:s_out+1]
    s_endpgm

.rodata
.p2align 6
.amdhsa_kernel exp2
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 16
    .amdhsa_group_segment_fixed_size 0
    .amdhsa_wavefront_size32 1
    .amdhsa_next_free_vgpr 4
    .amdhsa_next_free_sgpr 16
.end_amdhsa_kernel

.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: exp2
    .symbol: exp2.kd
    .kernarg_segment_size: 16
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 32
    .sgpr_count: 16
    .vgpr_count: 4
    .max_flat_workgroup_size: 64
    .reqd_workgroup_size: [64, 1, 1]
    .args:
      - { .name: in, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global }
      - { .name: out, .offset: 8, .size: 8, .value_kind: global_buffer, .address_space: global }
...
.end_amdgpu_metadata
