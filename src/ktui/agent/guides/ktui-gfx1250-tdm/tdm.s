// One wave loads a 64 x 64 tile of a 1024 x 1024 fp16 matrix to LDS, with 16 bytes of padding after each row.

.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"

.text
.globl load_tile
.p2align 8
.type load_tile, @function
load_tile:
    s_load_b64 s[6:7], s[0:1], 0                    // group 0: the global address
    s_mov_b32 s4, 1                                 // the predicate
    s_mov_b32 s5, 0                                 // the LDS address
    s_mov_b32 s8, (1 << 16) | (1 << 20) | (4 << 22) | (3 << 25)     // group 1: 2 bytes; 4 dwords after each 32
    s_mov_b32 s9, 1024 << 16                        // the tensor's dimension 0
    s_mov_b32 s10, 1024 << 16                       // and 1
    s_mov_b32 s11, 64 << 16                         // the tile's dimension 0
    s_mov_b32 s12, 64                               // and 1
    s_mov_b32 s13, 1024                             // the stride between rows
    s_mov_b64 s[14:15], 0
    s_wait_kmcnt 0
    s_or_b32 s7, s7, 0x80000000                     // the type
    tensor_load_to_lds s[4:7], s[8:15]
    s_wait_tensorcnt 0
    s_endpgm

.rodata
.p2align 6
.amdhsa_kernel load_tile
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 8
    .amdhsa_group_segment_fixed_size 64 * 144
    .amdhsa_wavefront_size32 1
    .amdhsa_next_free_vgpr 1
    .amdhsa_next_free_sgpr 16
.end_amdhsa_kernel
