"""Kernels with matrix instructions for gfx90a, gfx942 and gfx950. LLVM's `s_nop`s in them are the oracle."""

import itertools
import random
import re
from collections.abc import Iterator

TARGETS = ("gfx90a", "gfx942", "gfx950")
KERNELS_ONLY = ("-mllvm", "-amdgpu-internalize-symbols")
"""Without this, clang also emits each kernel's body as a function that nothing calls."""

_TYPES = """
#define VECTOR(name, type, count) typedef type name __attribute__((ext_vector_type(count)));
VECTOR(f2, float, 2) VECTOR(f16v, float, 16) VECTOR(f32v, float, 32) VECTOR(d4, double, 4)
VECTOR(h2, _Float16, 2) VECTOR(h4, _Float16, 4) VECTOR(h8, _Float16, 8) VECTOR(i8v, int, 8)
#define M(name) __builtin_amdgcn_mfma_##name
#define BITS(x) __builtin_bit_cast(int, x)
#define FLOAT(x) __builtin_bit_cast(float, x)
#define BARRIER() __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \\
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
"""
_EVERYWHERE = (
    "q = M(f32_16x16x16f16)(h, g, q, 0, 0, 0); {x} += q[{j}];",
    "w = M(f32_32x32x8f16)(h, g, w, 0, 0, 0); {x} *= w[{j}];",
    "q = M(f32_4x4x4f16)(g, h, q, 0, 0, 0); q = M(f32_4x4x1f32)({x}, {y}, q, 0, 0, 0);",
    "q = M(f32_16x16x4f32)({x}, {y}, q, 0, 0, 0); ((global f4 *)out)[TX + {k} * 256] = q;",
    "w = M(f32_32x32x2f32)(q[{j}], {y}, w, 0, 0, 0);",
    "w = M(f32_16x16x4f16)(h, g, w, 0, 0, 0); w.s0123 = M(f32_16x16x16f16)(g, h, w.s0123, 0, 0, 0);",
    "r = M(f64_16x16x4f64)(t, {x}, r, 0, 0, 0); t = t * r[{j}] + 1;",
    "t = M(f64_4x4x4f64)(t, {y}, t, 0, 0, 0); wide[TX + {k} * 256] = t;",
)
_FROM_GFX942 = (
    "q = M(f32_16x16x32_fp8_fp8)(u, u + {k}, q, 0, 0, 0); {x} -= q[{j}];",
    "q = __builtin_amdgcn_smfmac_f32_16x16x32_f16(h, h.xyzwxyzw, q, n, 0, 0); {x} += q[{j}];",
    "u += __builtin_amdgcn_cvt_pk_fp8_f32({x}, {y}, BITS({z}), 1);",
)
_GFX950 = (
    "w = M(f32_32x32x16_f16)(h.xyzwxyzw, g.xyzwxyzw, w, 0, 0, 0); {x} += w[{j}];",
    "q = M(scale_f32_16x16x128_f8f6f4)((i8v)(n), (i8v)(TX), q, {j}, 4, 0, n, 0, BITS({y})); {x} += q.x;",
    "{x} = FLOAT(__builtin_amdgcn_permlane32_swap(BITS({y} + 1), BITS({z}), 0, 0)[0]);",
)
_OTHERS = (
    "{x} = __builtin_amdgcn_exp2f({y}) + {z};",
    "{x} = {y} / {z};",
    "{x} += FLOAT(__builtin_amdgcn_update_dpp(0, BITS({y} * {z}), 0x111, 15, 15, 1));",
    "{x} += FLOAT(__builtin_amdgcn_readlane(BITS({y}), __builtin_amdgcn_readfirstlane(BITS({z} + 1))));",
    "{x} += (in + (unsigned)__builtin_amdgcn_readfirstlane(BITS({y})))[TX];",
    "{x} = {y} > {z} ? {x} : {y} + 1;",
    "u = u * 3 + (unsigned long)BITS({x}) - {k};",
    "{x} = __builtin_amdgcn_fdot2(h.xy, g.zw, {y}, 0) * {z};",
    "h[{j}] = (_Float16){x} * g[{j}]; g = g * h;",
    "q.xy = q.xy * (f2)({x}, {y}) + q.zw;",
    "((global f4 *)out)[TX + {k} * 256] = (f4)({x}, {y}, {z}, 1); {x} += 1;",
    "h = ((global h4 *)in)[TX + i * {k}];",
    "tile[TX] = {x}; BARRIER(); {y} += tile[(TX + 64 + {k}) % 256]; BARRIER();",
    "((local f4 *)tile)[TX] = q; BARRIER(); g += ((local h4 *)tile)[(TX * {k} + 129) % 512]; BARRIER();",
)
_REMOVABLE = re.compile(r"\s*(s_nop|s_barrier)\b")


def matrix_kernel(seed: int, target: str, statements: int = 16) -> str:
    """As written, it has no race."""
    chance = random.Random(f"{target} {seed}")
    matrix = [
        *_EVERYWHERE,
        *(_FROM_GFX942 if target != "gfx90a" else ()),
        *(_GFX950 if target == "gfx950" else ()),
    ]
    lines = []
    for number in range(statements):
        names = dict(zip("xyz", chance.sample("abc", 3), strict=True))
        template = chance.choice(_OTHERS if number % 3 else matrix)
        lines.append(template.format(**names, j=chance.randrange(4), k=chance.randrange(1, 64)))
    lines.insert(chance.randrange(statements // 2), "for (; i < n; i++) {")
    lines.insert(chance.randrange(statements // 2 + 1, statements + 1), "}")
    return (
        f"{_TYPES}kernel SIZE(256, 1) void k{seed}"
        "(global float *in, global float *out, global double *wide, int n) {\n"
        "local float tile[1024] __attribute__((aligned(16))); int i = 0; unsigned long u = TX;\n"
        "float a = in[TX], b = TX, c = a * a; double t = wide[TX]; d4 r = 0; f4 q = 0; f16v w = 0;\n"
        "h4 h = ((global h4 *)in)[TX + 256], g = h * h;\n" + "\n".join(lines) + "\n"
        "tile[TX] = a + b + c + t + r.x + r.w + u + h.x + g.y; BARRIER();\n"
        "((global f16v *)out)[TX] = w + q.xyzwxyzwxyzwxyzw + tile[255 - TX];\n}\n"
    )


def without_each(assembly: str) -> Iterator[tuple[int, str, str]]:
    """The line of each `s_nop` and `s_barrier`, its mnemonic, and the code without it.

    Where the compiler has moved every LDS access out from between two barriers, either may go.
    """
    lines = assembly.split("\n")
    ordered = [index for index, line in enumerate(lines) if line.lstrip().startswith(("ds_", "s_barrier"))]
    pairs = [pair for pair in itertools.pairwise(ordered) if all("s_barrier" in lines[n] for n in pair)]
    doubled = set(itertools.chain(*pairs))
    for index, line in enumerate(lines):
        if index not in doubled and (match := _REMOVABLE.match(line)):
            yield index + 1, match[1], "\n".join([*lines[:index], "", *lines[index + 1 :]])
