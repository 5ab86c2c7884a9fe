// y[i] = a * x[i] + y[i] for i < n, on gfx942. Each thread steps through the arrays by `stride` elements,
// which is the number of threads in the grid. Workgroups have 256 threads.
// Build with `ktui asm saxpy.s`.

.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
.amdhsa_code_object_version 5

.text
.globl saxpy
.p2align 8
.type saxpy, @function
saxpy:
	s_load_dwordx4 s[4:7], s[0:1], 0x0      // x, y
	s_load_dwordx2 s[8:9], s[0:1], 0x10     // a, n
	s_load_dword s10, s[0:1], 0x18          // stride
	v_lshl_add_u32 v0, s2, 8, v0            // i = workgroup * 256 + thread
	s_waitcnt lgkmcnt(0)
next_element:
	v_cmp_gt_u32_e32 vcc, s9, v0
	s_and_b64 exec, exec, vcc               // lanes past the end drop out
	s_cbranch_execz done
	v_lshlrev_b32_e32 v1, 2, v0
	global_load_dword v2, v1, s[4:5]
	global_load_dword v3, v1, s[6:7]
	v_add_u32_e32 v0, s10, v0
	s_waitcnt vmcnt(0)
	v_fmac_f32_e32 v3, s8, v2
	global_store_dword v1, v3, s[6:7]
	s_branch next_element
done:
	s_endpgm
.size saxpy, .-saxpy

.rodata
.p2align 6
.amdhsa_kernel saxpy
	.amdhsa_kernarg_size 28
	.amdhsa_user_sgpr_kernarg_segment_ptr 1
	.amdhsa_system_sgpr_workgroup_id_x 1
	.amdhsa_next_free_vgpr 4
	.amdhsa_next_free_sgpr 11
	.amdhsa_accum_offset 4
.end_amdhsa_kernel

.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.target: amdgcn-amd-amdhsa--gfx942
amdhsa.kernels:
  - .name: saxpy
    .symbol: saxpy.kd
    .args:
      - {.name: x, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: !str y, .offset: 8, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: a, .offset: 16, .size: 4, .value_kind: by_value}
      - {.name: !str n, .offset: 20, .size: 4, .value_kind: by_value}
      - {.name: stride, .offset: 24, .size: 4, .value_kind: by_value}
    .kernarg_segment_size: 28
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .max_flat_workgroup_size: 256
    .reqd_workgroup_size: [256, 1, 1]
    .wavefront_size: 64
    .vgpr_count: 4
    .sgpr_count: 17
    .vgpr_spill_count: 0
    .sgpr_spill_count: 0
...
.end_amdgpu_metadata
