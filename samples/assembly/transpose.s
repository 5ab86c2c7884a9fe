// Transposes an n x n matrix of floats through LDS, a 32 x 32 tile for each workgroup.
// A column of the tile lies in one bank, so the read conflicts 32 ways. Try PAD = 1.
// ktui: grid=32,32 n=1024

.amdgcn_target "amdgcn-amd-amdhsa--gfx942"

.set TILE, 32
.set ROWS, 8                            // of the tile, moved at a time
.set PAD, 0
.set PITCH, (TILE + PAD) * 4            // bytes in a row of the tile

.set s_left, 2
.set s_top, 3
.set s_in, 4
.set s_out, 6
.set s_pitch, 8
.set s_step, 9

.set v_x, 1
.set v_y, 2
.set v_global, 3
.set v_lds, 4
.set v_column, 5
.set v_data, 8

// The byte offset of element (top + y, left + x).
.macro element_offset top, left
    v_add_u32 v[v_global], s[\top], v[v_y]
    v_mul_lo_u32 v[v_global], v[v_global], s[s_pitch]
    v_add_u32 v[v_column], s[\left], v[v_x]
    v_lshl_add_u32 v[v_global], v[v_column], 2, v[v_global]
.endm

.text
.globl transpose
.p2align 8
.type transpose, @function
transpose:
    s_load_dwordx4 s[s_in:s_out+1], s[0:1], 0
    s_load_dword s[s_pitch], s[0:1], 16
    v_and_b32 v[v_x], 0x3ff, v0
    v_bfe_u32 v[v_y], v0, 10, 10
    s_mul_i32 s[s_left], s[s_left], TILE
    s_mul_i32 s[s_top], s[s_top], TILE
    s_waitcnt lgkmcnt(0)
    s_lshl_b32 s[s_pitch], s[s_pitch], 2
    s_mul_i32 s[s_step], s[s_pitch], ROWS

    element_offset s_top, s_left
    i = 0
    .rept TILE / ROWS
        global_load_dword v[v_data+i], v[v_global], s[s_in:s_in+1]
        v_add_u32 v[v_global], s[s_step], v[v_global]
        i = i + 1
    .endr

    // Each wave writes along the rows...
    v_mul_u32_u24 v[v_lds], PITCH, v[v_y]
    v_lshl_add_u32 v[v_lds], v[v_x], 2, v[v_lds]
    i = 0
    .rept TILE / ROWS
        s_waitcnt vmcnt(TILE / ROWS - 1 - i)
        ds_write_b32 v[v_lds], v[v_data+i] offset:i * ROWS * PITCH
        i = i + 1
    .endr
    s_waitcnt lgkmcnt(0)
    s_barrier

    // ...and reads down the columns.
    v_mul_u32_u24 v[v_lds], PITCH, v[v_x]
    v_lshl_add_u32 v[v_lds], v[v_y], 2, v[v_lds]
    ds_read_b32 v[v_data], v[v_lds]
    print "layout lds"
    i = 1
    .rept TILE / ROWS - 1
        ds_read_b32 v[v_data+i], v[v_lds] offset:i * ROWS * 4
        i = i + 1
    .endr

    element_offset s_left, s_top
    i = 0
    .rept TILE / ROWS
        s_waitcnt lgkmcnt(TILE / ROWS - 1 - i)
        global_store_dword v[v_global], v[v_data+i], s[s_out:s_out+1]
        v_add_u32 v[v_global], s[s_step], v[v_global]
        i = i + 1
    .endr
    s_endpgm

.rodata
.p2align 6
.amdhsa_kernel transpose
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 20
    .amdhsa_group_segment_fixed_size TILE * PITCH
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
  - .name: transpose
    .symbol: transpose.kd
    .kernarg_segment_size: 20
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 4096
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 16
    .vgpr_count: 16
    .max_flat_workgroup_size: 256
    .reqd_workgroup_size: [32, 8, 1]
    .args:
      - { .name: in, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global }
      - { .name: out, .offset: 8, .size: 8, .value_kind: global_buffer, .address_space: global }
      - { .name: 'n', .offset: 16, .size: 4, .value_kind: by_value }
...
.end_amdgpu_metadata
