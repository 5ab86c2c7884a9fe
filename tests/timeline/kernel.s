.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
.text
.globl sum
.p2align 8
.type sum,@function
sum:
  s_load_dwordx2 s[2:3], s[0:1], 0
  s_waitcnt lgkmcnt(0)
  global_load_dword v1, v0, s[2:3]
again:
  global_load_dword v2, v0, s[2:3] offset:4
  s_waitcnt vmcnt(1)
  v_mfma_f32_32x32x8_f16 a[0:15], v[0:1], v[0:1], a[0:15]
  s_cbranch_scc1 again
  s_endpgm
.size sum, .-sum

.rodata
.p2align 6
.amdhsa_kernel sum
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_next_free_vgpr 24
  .amdhsa_next_free_sgpr 8
  .amdhsa_accum_offset 4
.end_amdhsa_kernel
