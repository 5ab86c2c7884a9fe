"""AMDGPU assembly."""

import numpy as np

from fuzz.target import Target
from ktui.model.assembly import LaunchOptions, SourceOptions
from ktui.model.errors import CancelledError
from ktui.model.task import Task
from ktui.storage.decoding import decode_text
from ktui.vendors.amd.assembly.program import AmdProgram
from ktui.vendors.amd.assembly.source import expressions
from ktui.workbench.assembly.layouts import access_lines

EXPRESSIONS = [
    b"(1 << 4) + max(a, 0x10, 'c') * -3 % 7",
    b"alignto(a, 8) >= 0b11 && !~010u",
    b"1+" * 255 + b"1",
]

MACROS = b""".amdgcn_target "amdgcn-amd-amdhsa--gfx942"
#define STRIDE(n) (n * 4)
#if defined(STRIDE) && 1
.set base, 8
#endif
.macro load to, offset=0, rest:vararg
  ds_read_b64 v[\\to:\\to+1], v1 offset:\\offset
.endm
k:
  v_lshlrev_b32 v1, 3, v0
  s_mov_b32 s4, 3
1:
.irp n, 2, 4
  load \\n, STRIDE(base)
.endr
.rept 2
.if base > 4
  s_waitcnt lgkmcnt(0)
.endif
.endr
  s_sub_u32 s4, s4, 1
  s_cmp_lg_u32 s4, 0
  s_cbranch_scc1 1b
  .long 0xbf810000
  s_endpgm
"""

KERNEL = b"""// ktui: workgroup=8,2 grid=3 n=5
.type k,@function
k: s_load_dwordx4 s[4:7], s[0:1], 0
  s_waitcnt lgkmcnt(0)
  v_mad_u64_u32 v[2:3], vcc, v0, s6, s[4:5]
  global_load_dword v1, v[2:3], off offset:4
  print "layout global"
  s_endpgm
.amdhsa_kernel k
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.kernels:
  - { .name: k, .args: [{ .name: n, .offset: 8, .size: 4, .value_kind: by_value }] }
.end_amdgpu_metadata
"""

HAZARDS = b""".amdgcn_target "amdgcn-amd-amdhsa--gfx1250"
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2
  s_cmp_eq_u32 s4, 0
  s_cbranch_scc1 a
  ds_load_b128 v[8:11], v0
a: s_set_vgpr_msb 0x40
  s_cmp_lt_i32 s4, 1
  s_cbranch_scc1 b
  s_wait_dscnt 0
b: v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]
  v_dual_add_f32 v0, v4, v1 :: v_dual_mul_f32 v1, v8, v2
  v_movrels_b32 v1, v2
  s_wait_alu depctr_va_vdst(1)
"""

LISTING = b"""k.co:\tfile format elf64-amdgpu
0000000000001000 <k>:
\ts_cbranch_scc1 65535 // 000000001000: BF85FFFF <k>
\ts_endpgm // 000000001004: BF810000
"""

LANES = b"""  v_cmp_gt_u32 vcc, 9, v0
  s_and_saveexec_b64 s[4:5], vcc
  v_mov_b32_dpp v1, v0 row_shr:1 bound_ctrl:0
  ds_swizzle_b32 v2, v0 offset:swizzle(SWAP,1)
  s_mov_b64 exec, s[4:5]
  v_readlane_b32 s8, v0, 3
  v_bfe_u32 v3, v0, 1, 3
  v_lshl_add_u32 v3, v3, 7, s8
  ds_write2_b32 v3, v1, v2 offset0:1 offset1:32
  ds_read_b32 v4, v2
  s_load_dwordx2 s[8:9], s[0:1], 0
  s_mov_b64 s[10:11], 64
  buffer_load_dword v0, s[8:11], 0 offen lds
"""

TENSOR = b"""  s_load_b64 s[6:7], s[0:1], 0
  s_mov_b64 s[4:5], 1
  s_mov_b32 s8, 0x7110000
  s_mov_b32 s9, 0x400000
  s_mov_b32 s10, 0x80000
  s_mov_b32 s11, 0x400000
  s_mov_b32 s12, 8
  s_mov_b32 s13, 256
  s_mov_b64 s[14:15], 0
  tensor_load_to_lds s[4:7], s[8:15]
"""

_LINES_LISTED = 40
_LAYOUT_BYTES = 4096


class _Impatient(Task):
    """Gives up on long loops and expansions, whose own limits would take seconds to reach."""

    checks_left = 300

    def check(self) -> None:
        self.checks_left -= 1
        if self.checks_left < 0:
            raise CancelledError


def _read(data: bytes) -> AmdProgram:
    return AmdProgram(decode_text(data), "k.s", SourceOptions(), lambda _: None, _Impatient())


def _assembly(data: bytes) -> None:
    program = _read(data)
    program.check(_Impatient())
    listing = program.listing
    for line in range(1, min(len(listing.lines("k.s")), _LINES_LISTED) + 1):
        listing.spans("k.s", line), listing.hints("k.s", line), listing.describe("k.s", line)
        for word in listing.words("k.s", line)[:2]:
            listing.definition("k.s", line, word)


def _layout(data: bytes) -> None:
    # Long text tries only the reader, which has its own target.
    program = _read(data[:_LAYOUT_BYTES])
    for kernel in program.kernels:
        layout = program.layout(kernel, LaunchOptions(workgroup_size=(40, 1, 1)), _Impatient())
        for access in layout.accesses:
            list(access_lines(layout, access, ()))
            if access.addresses and access.space == "global":
                program.addresses(layout, access, np.array([[0, 0, 0], [1, 0, 0]]), 0, _Impatient())


def _expression(data: bytes) -> None:
    expressions.evaluate(decode_text(data), {"a": 5}.get, c_rules=len(data) % 4 == 0)


TARGETS = {
    "assembly": Target(_assembly, lambda: [MACROS, KERNEL, HAZARDS, LISTING]),
    "layout": Target(_layout, lambda: [MACROS, KERNEL, LANES, TENSOR]),
    "expression": Target(_expression, lambda: EXPRESSIONS, expressions.ExpressionError),
}
