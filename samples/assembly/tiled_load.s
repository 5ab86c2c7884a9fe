// Copies a matrix of floats in tiles of 16 rows by 64 columns. Each thread moves four floats.
// ktui: grid=1024,1024 columns=65536

.amdgcn_target "amdgcn-amd-amdhsa--gfx942"

TILE_ROWS = 16
TILE_COLUMNS = 64

s_in = 4
s_out = 6
s_columns = 8

v_row = 1
v_column = 2
v_offset = 4
v_address = 6
v_data = 8

.text
.globl tiled_load
.p2align 8
.type tiled_load, @function
tiled_load:
    s_load_dwordx4 s[s_in:s_out+1], s[0:1], 0
    s_load_dword s[s_columns], s[0:1], 16
    v_bfe_u32 v[v_row], v0, 10, 10
    v_and_b32 v[v_column], 0x3ff, v0
    s_mul_i32 s2, s2, TILE_COLUMNS
    s_mul_i32 s3, s3, TILE_ROWS
    v_add_u32 v[v_row], s3, v[v_row]
    v_lshl_add_u32 v[v_column], v[v_column], 2, s2
    v_mov_b32 v[v_column+1], 0
    s_waitcnt lgkmcnt(0)
    v_mad_u64_u32 v[v_offset:v_offset+1], vcc, v[v_row], s[s_columns], v[v_column:v_column+1]

    v_lshl_add_u64 v[v_address:v_address+1], v[v_offset:v_offset+1], 2, s[s_in:s_in+1]
    global_load_dwordx4 v[v_data:v_data+3], v[v_address:v_address+1], off
    print "layout global"

    v_lshl_add_u64 v[v_address:v_address+1], v[v_offset:v_offset+1], 2, s[s_out:s_out+1]
    s_waitcnt vmcnt(0)
    global_store_dwordx4 v[v_address:v_address+1], v[v_data:v_data+3], off
    s_endpgm

.rodata
.p2align 6
.amdhsa_kernel tiled_load
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 20
    .amdhsa_group_segment_fixed_size 0
    .amdhsa_system_sgpr_workgroup_id_y 1
    .amdhsa_system_vgpr_workitem_id 1
    .amdhsa_accum_offset 16
    .amdhsa_next_free_vgpr 16
    .amdhsa_next_free_sgpr 16
.end_amdhsa_kernel

.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: tiled_load
    .symbol: tiled_load.kd
    .kernarg_segment_size: 20
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 16
    .vgpr_count: 16
    .max_flat_workgroup_size: 256
    .reqd_workgroup_size: [16, 16, 1]
    .args:
      - { .name: in, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global }
      - { .name: out, .offset: 8, .size: 8, .value_kind: global_buffer, .address_space: global }
      - { .name: columns, .offset: 16, .size: 4, .value_kind: by_value }
...
.end_amdgpu_metadata
