// A fragment: each of two waves reads a row of its own tile.
// ktui: workgroup=64

.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"

.ifndef TILE_DISTANCE
.set TILE_DISTANCE, 16384
.endif

.text
tiles:
    v_and_b32 v1, 31, v0                    // the lane
    v_bfe_u32 v2, v0, 5, 5                  // the wave
    v_mul_u32_u24 v2, TILE_DISTANCE, v2
    v_lshl_add_u32 v1, v1, 2, v2
    ds_load_b32 v3, v1
    s_wait_dscnt 0
    s_endpgm
