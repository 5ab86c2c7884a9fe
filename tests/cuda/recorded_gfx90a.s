	.text
	.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
	.protected	_Z2k2Pf                 ; -- Begin function _Z2k2Pf
	.globl	_Z2k2Pf
	.p2align	8
	.type	_Z2k2Pf,@function
_Z2k2Pf:                                ; @_Z2k2Pf
.Lfunc_begin0:
	.file	0 "/build" "b.hip" md5 0xfcc4f4b412aaa52d4055d0a4780f212b
	.file	1 "/project" "b.hip"
	.loc	1 10 0                          ; b.hip:10:0
; %bb.0:
	.loc	1 10 98 prologue_end            ; b.hip:10:98
	s_load_dwordx2 s[20:21], s[4:5], 0x0
	s_add_u32 s0, s0, s9
	.loc	1 10 141 is_stmt 0              ; b.hip:10:141
	s_endpgm
.Ltmp0:
	.section	.rodata,#alloc
	.p2align	6
	.end_amdhsa_kernel
	.text
.Lfunc_end0:
	.size	_Z2k2Pf, .Lfunc_end0-_Z2k2Pf
                                        ; -- End function
	.section	.AMDGPU.csdata
	.section	.text._Z5scaleILi2EEvPf,#alloc,#execinstr
	.protected	_Z5scaleILi2EEvPf       ; -- Begin function _Z5scaleILi2EEvPf
	.globl	_Z5scaleILi2EEvPf
	.p2align	8
	.type	_Z5scaleILi2EEvPf,@function
_Z5scaleILi2EEvPf:                      ; @_Z5scaleILi2EEvPf
.Lfunc_begin1:
	.loc	1 4 0 is_stmt 1                 ; b.hip:4:0
; %bb.0:
	.file	2 "/usr" "include/hip/amd_detail/amd_hip_runtime.h"
	.loc	2 280 12 prologue_end           ; cuda-hip/root/usr/include/hip/amd_detail/amd_hip_runtime.h:280:12
	s_load_dwordx2 s[0:1], s[4:5], 0x0
	v_lshlrev_b32_e32 v0, 2, v0
	v_sub_u32_e32 v2, 0, v0
.Ltmp1:
	.loc	1 6 20                          ; b.hip:6:20
	s_waitcnt lgkmcnt(0)
	global_load_dword v1, v0, s[0:1]
	.loc	1 6 18 is_stmt 0                ; b.hip:6:18
	s_waitcnt vmcnt(0)
	ds_write_b32 v0, v1
.Ltmp2:
	.file	3 "/usr" "include/hip/amd_detail/amd_device_functions.h"
	.loc	3 890 9 is_stmt 1               ; cuda-hip/root/usr/include/hip/amd_detail/amd_device_functions.h:890:9
	s_waitcnt lgkmcnt(0)
	.loc	3 891 9                         ; cuda-hip/root/usr/include/hip/amd_detail/amd_device_functions.h:891:9
	s_barrier 
	.loc	3 892 9                         ; cuda-hip/root/usr/include/hip/amd_detail/amd_device_functions.h:892:9
	s_waitcnt lgkmcnt(0)
.Ltmp3:
	.loc	1 8 26                          ; b.hip:8:26
	ds_read_b32 v1, v2 offset:252
.Ltmp4:
	.file	4 "/project" "h.cuh"
	.loc	4 1 62                          ; h.cuh:1:62
	s_waitcnt lgkmcnt(0)
	v_add_f32_e32 v2, v1, v1
.Ltmp5:
	.loc	1 8 51                          ; b.hip:8:51
	v_fmac_f32_e32 v2, 2.0, v1
	.loc	1 8 18 is_stmt 0                ; b.hip:8:18
	global_store_dword v0, v2, s[0:1]
	.loc	1 9 1 is_stmt 1                 ; b.hip:9:1
	s_endpgm
.Ltmp6:
	.section	.rodata,#alloc
	.p2align	6
	.end_amdhsa_kernel
	.section	.text._Z5scaleILi2EEvPf,#alloc,#execinstr
.Lfunc_end1:
	.size	_Z5scaleILi2EEvPf, .Lfunc_end1-_Z5scaleILi2EEvPf
                                        ; -- End function
	.section	.AMDGPU.csdata
	.text
	.p2alignl 6, 3212836864
	.fill 256, 4, 3212836864
	.protected	_ZN17__HIP_CoordinatesI15__HIP_ThreadIdxE1xE ; @_ZN17__HIP_CoordinatesI15__HIP_ThreadIdxE1xE
	.ident	"Debian clang version 15.0.6"
	.ident	"Debian clang version 15.0.5"
	.section	".note.GNU-stack"
	.addrsig
	.addrsig_sym _ZN17__HIP_CoordinatesI15__HIP_ThreadIdxE1xE
	.amdgpu_metadata
---
amdhsa.kernels:
  - .agpr_count:     0
    .args:
      - .address_space:  global
        .offset:         0
        .size:           8
        .value_kind:     global_buffer
    .group_segment_fixed_size: 0
    .kernarg_segment_align: 8
    .kernarg_segment_size: 8
    .language:       OpenCL C
    .language_version:
      - 2
      - 0
    .max_flat_workgroup_size: 128
    .name:           _Z2k2Pf
    .private_segment_fixed_size: 272
    .sgpr_count:     25
    .sgpr_spill_count: 0
    .symbol:         _Z2k2Pf.kd
    .uses_dynamic_stack: false
    .vgpr_count:     4
    .vgpr_spill_count: 0
    .wavefront_size: 64
  - .agpr_count:     0
    .args:
      - .address_space:  global
        .offset:         0
        .size:           8
        .value_kind:     global_buffer
    .group_segment_fixed_size: 256
    .kernarg_segment_align: 8
    .kernarg_segment_size: 8
    .language:       OpenCL C
    .language_version:
      - 2
      - 0
    .max_flat_workgroup_size: 1024
    .name:           _Z5scaleILi2EEvPf
    .private_segment_fixed_size: 0
    .sgpr_count:     6
    .sgpr_spill_count: 0
    .symbol:         _Z5scaleILi2EEvPf.kd
    .uses_dynamic_stack: false
    .vgpr_count:     3
    .vgpr_spill_count: 0
    .wavefront_size: 64
amdhsa.target:   amdgcn-amd-amdhsa--gfx90a
amdhsa.version:
  - 1
  - 1
...

	.end_amdgpu_metadata
	.section	.debug_line
.Lline_table_start0:
