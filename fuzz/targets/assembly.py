"""AMDGPU assembly."""

from fuzz.target import Target, files
from ktui.model.assembly import LaunchOptions, SourceOptions
from ktui.model.task import Task
from ktui.storage.files import decode_text
from ktui.vendors.amd.assembly.program import AmdProgram
from ktui.vendors.amd.assembly.source import expressions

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


def _assembly(data: bytes) -> None:
    program = AmdProgram(decode_text(data), "k.s", SourceOptions(), lambda _: None, Task())
    program.check(Task())
    for kernel in program.kernels:
        program.layout(kernel, LaunchOptions(), Task())


def _expression(data: bytes) -> None:
    expressions.evaluate(decode_text(data), {"a": 5}.get, c_rules=len(data) % 4 == 0)


TARGETS = {
    "assembly": Target(_assembly, lambda: [MACROS, *files("samples/**/*.s")]),
    "expression": Target(_expression, lambda: EXPRESSIONS, expressions.ExpressionError),
}
